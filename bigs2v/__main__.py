"""`bigs2v X` is `python -m bigs2v.X`."""

import sys
from importlib import import_module

from bigs2v import __version__

COMMANDS = {
    "preprocess": "read a graph into a store",
    "train": "train a graph's embeddings, or continue a run",
    "evaluate": "score a run or any embeddings file, and write a report",
    "infer": "embed new nodes with a run's model",
    "similar": "find nodes' nearest neighbours",
    "recommend": "list nodes' likeliest missing links",
    "score": "score given pairs of nodes as links",
    "predict": "give every node a class, from some nodes' labels",
    "export": "write a run's vectors in another format",
    "walk": "embed a graph with DeepWalk, node2vec or NBNE",
    "denoise": "improve a run's vectors, or any embeddings file",
    "rollback": "go back to a run's generation before",
    "runs": "compare runs by their settings, time and scores",
    "stores": "list the stores, or remove those that no run needs",
}


def main() -> None:
    name, *arguments = sys.argv[1:] or ["--help"]
    if name in ("-h", "--help"):
        print("usage: bigs2v COMMAND [key=value ...]\n")
        print("\n".join(f"  {command:<12}{purpose}" for command, purpose in COMMANDS.items()))
        print("\nbigs2v COMMAND --help lists a command's keys.")
    elif name == "--version":
        print(f"bigs2v {__version__}")
    elif name in COMMANDS:
        import_module(f"bigs2v.cli.{name}").main(arguments)
    else:
        sys.exit(f"error: unknown command {name}: choose from {', '.join(COMMANDS)}")


if __name__ == "__main__":
    main()
