"""Writing embeddings in other tools' formats, a block at a time."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from bigs2v.dataflow.texts import as_texts
from bigs2v.readers.nodes import node_names
from bigs2v.run.vectors.embeddings import GROUP_ROWS
from bigs2v.run.vectors.files import ids_file, metadata_file
from bigs2v.support.errors import UserError
from bigs2v.support.files import replacing

BLOCK_ROWS = 1 << 13

# Patterns of the ids that a format cannot hold, with the reason.
LINE_BREAK = r"[\n\r\x0b\x0c\x1c-\x1e\x85\x{2028}\x{2029}]", "has a line break"
SPACE = r"[\s\x0b\x1c-\x1f\x85\p{Z}]", "has white space, which ends a word there"
TAB = r"\t", "has a tab"
QUOTE = r'^"', "starts with a quote, which readers of tables remove"
FORMULA = r"^=|^[-+@].*[(|!]", "a spreadsheet would run as a formula"


class Source:
    """A table of embeddings, or its file, held open so that an update cannot change it half way."""

    def __init__(self, embeddings: Path | pa.Table) -> None:
        self.batches: Callable[..., Iterable[pa.RecordBatch]]
        if isinstance(embeddings, pa.Table):
            self.schema, self.batches, nodes = embeddings.schema, embeddings.to_batches, embeddings
        else:
            try:
                file = pq.ParquetFile(embeddings, pre_buffer=False)  # or all that is read stays
            except pa.ArrowInvalid as error:
                raise UserError(f"cannot read embeddings from {embeddings}: {error}") from error
            self.schema, self.batches = file.schema_arrow, file.iter_batches
            nodes = file.read([name for name in self.schema.names if name != "embedding"])
        self.names = node_names(nodes)
        self.shape = len(self.names), self.schema.field("embedding").type.list_size

    def blocks(self) -> Iterator[tuple[pa.Array, pa.FixedSizeListArray]]:
        start = 0
        for batch in self.batches(BLOCK_ROWS):
            yield as_texts(self.names[start : start + len(batch)]), batch["embedding"]
            start += len(batch)


def _parquet(source: Source, file: BinaryIO) -> None:
    with pq.ParquetWriter(file, source.schema, use_dictionary=False) as writer:
        for batch in source.batches(GROUP_ROWS):
            writer.write_batch(batch)


def _npy(source: Source, file: BinaryIO) -> None:
    header = {"descr": "<f4", "fortran_order": False, "shape": source.shape}
    np.lib.format.write_array_header_1_0(file, header)
    for _, vectors in source.blocks():
        file.write(vectors.flatten().to_numpy().tobytes())


def _word2vec(source: Source, file: BinaryIO) -> None:
    file.write(b"%d %d\n" % source.shape)
    for names, vectors in source.blocks():
        _write_lines(pc.binary_join_element_wise(names, _joined(vectors, " "), " "), file)


def _word2vec_binary(source: Source, file: BinaryIO) -> None:
    file.write(b"%d %d\n" % source.shape)
    for names, vectors in source.blocks():
        rows = vectors.flatten().to_numpy().reshape(len(names), -1)
        for name, row in zip(names.to_pylist(), rows, strict=True):
            file.write(name.encode() + b" " + row.tobytes() + b"\n")


def _tsv(source: Source, file: BinaryIO) -> None:
    for _, vectors in source.blocks():
        _write_lines(_joined(vectors, "\t"), file)


def _csv(source: Source, file: BinaryIO) -> None:
    file.write(b"id%b\n" % b"".join(b",v%d" % column for column in range(source.shape[1])))
    for names, vectors in source.blocks():
        quoted = pc.replace_substring(names, '"', '""')
        lines = pc.binary_join_element_wise('"', quoted, '",', _joined(vectors, ","), "")
        _write_lines(lines, file)


def _joined(vectors: pa.FixedSizeListArray, separator: str) -> pa.Array:
    """Arrow writes the shortest digits that read back as the same float."""
    texts = vectors.cast(pa.list_(pa.float32())).cast(pa.list_(pa.string()))
    return pc.binary_join(texts, separator)


def _write_lines(lines: pa.Array, file: BinaryIO) -> None:
    file.writelines(line + b"\n" for line in lines.cast(pa.binary()).to_pylist())


class Format(NamedTuple):
    write: Callable[[Source, BinaryIO], None]
    suffixes: tuple[str, ...]
    barred: tuple[tuple[str, str], ...] = ()
    # Where the ids go, if not in the file itself.
    beside: Callable[[Path], Path] | None = None


FORMATS = {
    "parquet": Format(_parquet, (".parquet",)),
    "npy": Format(_npy, (".npy",), (LINE_BREAK,), ids_file),
    "word2vec": Format(_word2vec, (".txt", ".vec", ".emb"), (SPACE,)),
    "word2vec_binary": Format(_word2vec_binary, (".bin",), (SPACE,)),
    "tsv": Format(_tsv, (".tsv",), (LINE_BREAK, TAB, QUOTE, FORMULA), metadata_file),
    "csv": Format(_csv, (".csv",), (FORMULA,)),
}
FORMAT_OF = {suffix: name for name, form in FORMATS.items() for suffix in form.suffixes}


def export(embeddings: Path | pa.Table, name: str, out: Path) -> list[Path]:
    """Returns the files written."""
    source, form = Source(embeddings), FORMATS[name]
    for pattern, reason in form.barred:
        if len(bad := source.names.filter(pc.match_substring_regex(source.names, pattern))):
            raise UserError(
                f"format={name} cannot hold the id {bad[0].as_py()!r}, which {reason}: "
                "format=parquet holds any id"
            )
    beside = [form.beside(out)] if form.beside else []
    with replacing(out, *beside) as draft, draft.open("wb") as file:
        form.write(source, file)
        for path in beside:
            with draft.with_name(path.name).open("wb") as ids:
                _write_lines(source.names, ids)
    return [out, *beside]
