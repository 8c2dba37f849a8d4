"""Run the `sh` and `python` blocks of a page in order, in the working directory.

A `yaml` block is saved under the path in its first line.
The commands run in this one process, so that each does not pay for importing torch.
"""

import re
import shlex
import sys
from pathlib import Path

from bigs2v.__main__ import main

BLOCK = re.compile(r"^```(sh|python|yaml)\n(.*?)^```", re.M | re.S)

if __name__ == "__main__":
    names = {}
    for language, code in BLOCK.findall(Path(sys.argv[1]).read_text("utf-8")):
        if language == "python":
            exec(code, names)
            continue
        if language == "yaml":
            if named := re.match(r"# (\S+\.yaml)\n", code):
                Path(named[1]).parent.mkdir(parents=True, exist_ok=True)
                Path(named[1]).write_text(code, "utf-8")
            continue
        for line in code.replace("\\\n", "").splitlines():
            sys.argv = shlex.split(line, comments=True)
            assert sys.argv[0] == "bigs2v", line
            main()
