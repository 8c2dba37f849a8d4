"""metrics.jsonl: a line for each step."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

Record = dict[str, Any]


def read_metrics(path: Path) -> list[Record]:
    """The whole lines. A crash may have left part of one at the end."""
    steps = []
    with suppress(FileNotFoundError, ValueError):
        for line in path.read_bytes().splitlines():
            steps.append(json.loads(line))
    return steps
