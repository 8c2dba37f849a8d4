from bigs2v.cli.similar import main

if __name__ == "__main__":
    main()
