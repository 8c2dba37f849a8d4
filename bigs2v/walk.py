from bigs2v.cli.walk import main

if __name__ == "__main__":
    main()
