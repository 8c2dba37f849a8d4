from bigs2v.cli.stores import main

if __name__ == "__main__":
    main()
