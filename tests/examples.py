"""Run the `sh` and `python` blocks of a page in order, in the working directory.

The commands run in this one process, so that each does not pay for importing torch.
"""

import re
import shlex
import sys
from pathlib import Path

from bigs2v.__main__ import main

BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.M | re.S)

if __name__ == "__main__":
    names = {}
    for language, code in BLOCK.findall(Path(sys.argv[1]).read_text("utf-8")):
        if language == "python":
            exec(code, names)
            continue
        for line in code.replace("\\\n", "").splitlines():
            sys.argv = shlex.split(line, comments=True)
            assert sys.argv[0] == "bigs2v", line
            main()
