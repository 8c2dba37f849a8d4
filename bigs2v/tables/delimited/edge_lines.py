"""Edge lists whose lines are not plain cells: those of NetworkX and of DIMACS."""

import re
from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigs2v.support.errors import UserError
from bigs2v.tables.delimited.pieces import LinedTable
from bigs2v.tables.delimited.records import Piece, TextFile
from bigs2v.tables.inputs import Input
from bigs2v.tables.options import DatasetOptions
from bigs2v.tables.table import COMMENTS, Rows

# `a b {'weight': 4}`, by delimiter. Between spaces, a node may be a tuple.
NETWORKX = [
    rf"^\s*(?P<source>{node})[{mark}](?P<target>{node})[{mark}]\{{(?:'.*)?\}}\s*$"
    for mark, node in [(" ", r"\([^()]*\)|\S+"), *((mark, f"[^{mark}]+") for mark in "\t,;|")]
]
MULTILINE_START = r"(#.*\n)*(\S+ \d+\n)+\S+ \{('\w+': .*)?\}\n"
DIMACS = r"^[ae]\s+(?P<source>\d+)\s+(?P<target>\d+)(?:\s+(?P<length>\S+))?\s*$"
DIMACS_START = r"(c\b.*\n|\n)*p \w+\s+\d+\s+\d+\s*\n(c\b.*\n|\n)*[ae]\s"


class EdgeLines(LinedTable):
    """The groups of a pattern are columns, and so is each key in the first lines' dictionaries."""

    def __init__(self, source: Input, options: DatasetOptions, head: str, pattern: str) -> None:
        self._starts = [(TextFile(path, options, " "), 1) for path in source.parts]
        self._pattern, self._comment = pattern, r"[cp]\b.*" if pattern == DIMACS else "#(.*[^}])?"
        keys = re.findall(r"(?:\{|, )'(\w+)': ", head)
        keys += ["weight"] * bool(options.weight_column and pattern != DIMACS)
        self._keys = list(dict.fromkeys(keys))
        rows = self._parse(Piece(self._starts[0][0], 1, head), ())
        sample = [column.to_pylist() for column in rows.columns]
        super().__init__(source, [*re.compile(pattern).groupindex, *self._keys], sample)

    @classmethod
    def of(cls, source: Input, options: DatasetOptions) -> "EdgeLines | None":
        head = TextFile(source.parts[0], options, " ").read_head()
        if re.match(MULTILINE_START, head):
            raise UserError(f"{source} is a multi-line adjacency list; save it with write_edgelist")
        first = next((line for line in head.split("\n") if line.strip() and line[0] != "#"), "")
        found = [pattern for pattern in NETWORKX if re.match(pattern, first)]
        found += [DIMACS] * bool(re.match(DIMACS_START, head))
        return cls(source, options, head, found[0]) if found else None

    def _parse(self, piece: Piece, numeric: Collection[int]) -> Rows:
        lines = pc.split_pattern(pa.array([piece.text]), "\n").flatten()
        groups = pc.extract_regex(lines, self._pattern)
        others = {int(at): lines[at].as_py().strip() for at in np.flatnonzero(groups.is_null())}
        for at, line in others.items():
            if line and not re.fullmatch(self._comment, line):
                raise UserError(
                    f"{piece.file.path}, line {piece.first_line + at}: {line[:40]!r} is not "
                    "written like the first edge; save the edges as CSV"
                )
        if "weight" not in self._keys and "'weight': " in piece.text:
            raise UserError(
                f"{piece.file.path}: only later lines have weights; pass "
                "dataset.weight_column=weight or dataset.weight_column=none"
            )
        kept = np.flatnonzero(groups.is_valid())
        columns = [pc.utf8_trim_whitespace(column) for column in groups.take(kept).flatten()]
        for key in self._keys:
            found = pc.extract_regex(lines, rf"[{{ ]'{key}': (?:np\.\w+\()?(?P<value>[^,)}}]*)")
            # NetworkX gives an edge without a weight the weight 1.
            columns.append(found.take(kept).flatten()[0].fill_null("1" * (key == "weight")))
        left_out = {COMMENTS: sum(map(bool, others.values()))}
        return Rows(columns, piece.first_line + kept, str(piece.file.path), left_out)
