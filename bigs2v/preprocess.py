from bigs2v.cli.preprocess import main

if __name__ == "__main__":
    main()
