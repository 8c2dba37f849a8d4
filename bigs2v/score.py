from bigs2v.cli.score import main

if __name__ == "__main__":
    main()
