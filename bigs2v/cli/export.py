"""usage: bigs2v export [key=value ...]

Write a run's vectors for another tool.

  bigs2v export run=runs/mine format=word2vec out=vectors.txt

  run=      a finished run
  out=      the file to write
  format=   by default, what the file's suffix says:
              parquet           .parquet
              npy               .npy, with the ids in NAME.ids.txt
              csv               .csv, with the ids in its first column
              word2vec          .txt, .vec or .emb
              word2vec_binary   .bin
              tsv               .tsv for TensorBoard's projector, with the ids in NAME.metadata.tsv
"""

import logging
from dataclasses import dataclass
from pathlib import Path

from bigs2v.cli.common.command import command
from bigs2v.run.generation import Generation
from bigs2v.run.outputs import Outputs
from bigs2v.run.vectors.exports import FORMAT_OF, FORMATS, export
from bigs2v.support.errors import require

log = logging.getLogger("bigs2v")


@dataclass
class ExportOptions:
    run: str | None
    out: str | None = None
    format: str | None = None

    def __post_init__(self) -> None:
        require(bool(self.run), "run", self.run, "a run folder")
        require(bool(self.out), "out", self.out, "a file")
        implied = FORMAT_OF.get(Path(str(self.out)).suffix.lower())
        if self.format in (None, "word2vec") and implied == "word2vec_binary":
            self.format = implied
        self.format = self.format or implied
        require(self.format in FORMATS, "format", self.format, f"one of {', '.join(FORMATS)}")


def execute(options: ExportOptions) -> None:
    generation, name = Generation(str(options.run)), str(options.format)
    out = Outputs(generation).for_vectors(str(options.out), name)
    log.info(f"Wrote {' and '.join(map(str, export(generation.run.embeddings, name, out)))}")


main = command(execute, ExportOptions, __doc__)
