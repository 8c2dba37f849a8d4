"""Train several runs in one job. The argument is a JSON list of lists of overrides."""

import json
import sys

from bigs2v.cli.common.command import load
from bigs2v.cli.train import execute
from bigs2v.training.settings import Settings

if __name__ == "__main__":
    for overrides in json.loads(sys.argv[1]):
        execute(load(Settings, overrides))
