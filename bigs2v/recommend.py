from bigs2v.cli.recommend import main

if __name__ == "__main__":
    main()
