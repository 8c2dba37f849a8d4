"""`bigs2v train`, on a disk that never finishes the last rank's write of a checkpoint."""

import os
from threading import Event

from bigs2v.cli.train import main
from bigs2v.run import pieces

if __name__ == "__main__":
    if int(os.environ.get("RANK", 0)) == int(os.environ.get("WORLD_SIZE", 1)) - 1:
        pieces.write_new = lambda *_: Event().wait()
    main()
