from bigs2v.cli.denoise import main

if __name__ == "__main__":
    main()
