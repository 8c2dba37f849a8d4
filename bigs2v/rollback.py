from bigs2v.cli.rollback import main

if __name__ == "__main__":
    main()
