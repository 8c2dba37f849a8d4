from bigs2v.cli.runs import main

if __name__ == "__main__":
    main()
