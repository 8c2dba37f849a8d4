"""What a step scored, its line in metrics.jsonl, and the progress that users watch."""

import json
import logging
import math
import time
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from bigs2v.model.objective import PENALTY
from bigs2v.run.metrics import Record, read_metrics
from bigs2v.support.files import mirrored, replacing
from bigs2v.support.nested import dotted
from bigs2v.support.progress import Progress

log = logging.getLogger(__name__)


def record(
    step: int, epoch: int, rows: int, seconds: float, losses: Mapping[str, list[float]]
) -> Record:
    """`losses` holds each term's value, and its value under an all-zero output."""
    return {
        "step": step,
        "epoch": epoch,
        "rows": rows,
        "seconds": round(seconds, 6),
        "loss": {term: value for term, (value, _) in losses.items()},
        "ratio": {
            term: value / at_zero if at_zero else None
            for term, (value, at_zero) in losses.items()
            if term != PENALTY
        },
    }


def is_finite(step: Record) -> bool:
    return math.isfinite(sum(step["loss"].values()))


class Reporter:
    """Only rank 0 has one."""

    def __init__(
        self, path: Path, steps: range, steps_per_epoch: int, tensorboard: bool, shown: Progress
    ) -> None:
        # Steps after the checkpoint are about to be taken again.
        kept = [step for step in read_metrics(path) if step["step"] <= steps.start]
        self._resources = ExitStack()
        folder, self._send = self._resources.enter_context(mirrored(path.parent))
        with replacing(path := folder / path.name) as draft:
            draft.write_text("".join(json.dumps(step) + "\n" for step in kept))
        self._file = path.open("a", buffering=1)
        self._board = None
        if tensorboard:
            from torch.utils.tensorboard import SummaryWriter

            self._board = SummaryWriter(
                str(path.parent / "tensorboard"), purge_step=steps.start + 1
            )
        self._steps, self._epochs = steps, steps.stop // steps_per_epoch
        self._shown, self._started, self._rows = shown, time.monotonic(), 0

    def add(self, step: Record) -> None:
        self._file.write(json.dumps(step) + "\n")
        if self._board:
            for name, value in dotted({"loss": step["loss"], "ratio": step["ratio"]}):
                if value is not None:
                    self._board.add_scalar(name.replace(".", "/"), value, step["step"])
        self._rows += step["rows"]
        ratios = ", ".join(f"{term} {r:.3f}" for term, r in step["ratio"].items() if r is not None)
        self._shown.advance()
        self._shown.detail = (
            f"epoch {step['epoch']}/{self._epochs}, step {step['step']}/{self._steps.stop}: "
            f"loss ratios {ratios}; {self._rows / (time.monotonic() - self._started):,.0f} nodes/s"
        )
        if step["step"] in (self._steps.start + 1, self._steps.stop):
            log.info(self._shown.detail)

    def flush(self) -> None:
        """Before a checkpoint, so that the run has the steps that lead to it."""
        if self._board:
            self._board.flush()
        self._send()

    def close(self) -> None:
        self._file.close()
        if self._board:
            self._board.close()
        self._resources.close()
