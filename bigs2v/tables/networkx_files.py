"""The files of NetworkX as Tables: its edge lists, and the graph formats that it reads for us."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigs2v.support.errors import UserError
from bigs2v.tables.arrow_table import open_frame
from bigs2v.tables.inputs import Input
from bigs2v.tables.limits import open_bytes
from bigs2v.tables.options import DatasetOptions
from bigs2v.tables.table import COMMENTS, Rows, Table
from bigs2v.tables.text import Piece, TextFile

GRAPH_FORMATS = {".graphml": "graphml", ".gexf": "gexf", ".gml": "gml", ".net": "pajek"}
EDGE_WITH_DATA = (
    r"^\s*(?P<source>\S+) (?P<target>\S+) \{(?:'.*)?\}\s*$",
    r"^(?P<source>[^\t]+)\t(?P<target>[^\t]+)\t\{(?:'.*)?\}\s*$",
    r"^(?P<source>[^,]+),(?P<target>[^,]+),\{(?:'.*)?\}\s*$",
)


class EdgesWithData(Table):
    """Lines such as `a b {'weight': 4}`. Each key of the first lines is a column."""

    def __init__(self, source: Input, options: DatasetOptions, head: str, pattern: str) -> None:
        self._files = [TextFile(path, options, " ") for path in source.parts]
        self._pattern = pattern
        keys = re.findall(r"(?:\{|, )'(\w+)': ", head) + ["weight"] * bool(options.weight_column)
        self._keys = list(dict.fromkeys(keys))
        self._seeks_weight = "weight" not in keys
        rows = self._parse(Piece(self._files[0], 1, head), ())
        sample = [column.to_pylist() for column in rows.columns]
        super().__init__(source, ["source", "target", *self._keys], sample)

    @classmethod
    def of(cls, source: Input, options: DatasetOptions) -> "EdgesWithData | None":
        head = TextFile(source.parts[0], options, " ").read_head()
        first = next((line for line in head.split("\n") if line.strip() and line[0] != "#"), "")
        pattern = next((own for own in EDGE_WITH_DATA if re.match(own, first)), None)
        return None if pattern is None else cls(source, options, head, pattern)

    def _pieces(self) -> Iterator[Piece]:
        return (piece for file in self._files for piece in file.blocks(1))

    def _parse(self, piece: Piece, numeric: Collection[int]) -> Rows:
        lines = pc.split_pattern(pa.array([piece.text]), "\n").flatten()
        ends = pc.extract_regex(lines, self._pattern)
        others = {int(at): lines[at].as_py().strip() for at in np.flatnonzero(ends.is_null())}
        for at, line in others.items():
            if line and (line[0] != "#" or line[-1] == "}"):
                raise UserError(
                    f"{piece.file.path}, line {piece.first_line + at}: expected two ids and a "
                    "dictionary, as on the first line; save the edges as CSV"
                )
        if self._seeks_weight and "'weight': " in piece.text:
            raise UserError(
                f"{piece.file.path}: only later lines have weights; pass "
                "dataset.weight_column=weight or dataset.weight_column=none"
            )
        kept = np.flatnonzero(ends.is_valid())
        columns = [pc.utf8_trim_whitespace(column) for column in ends.take(kept).flatten()]
        for key in self._keys:
            found = pc.extract_regex(lines, rf"[{{ ]'{key}': (?:np\.\w+\()?(?P<value>[^,)}}]*)")
            # NetworkX gives an edge without a weight the weight 1.
            columns.append(found.take(kept).flatten()[0].fill_null("1" * (key == "weight")))
        left_out = Counter({COMMENTS: sum(map(bool, others.values()))})
        return Rows(columns, piece.first_line + kept, str(piece.file.path), left_out)


def open_graph_file(source: Input, key: str) -> Table:
    """The edges of a GraphML, GEXF, GML or Pajek file, or for another key the data of its nodes."""
    graph = _read_graph(source)
    node_keys = list(dict.fromkeys(name for _, data in graph.nodes(data=True) for name in data))
    if key != "edges":
        own = [graph.graph.get("node_default", {}) | data for _, data in graph.nodes(data=True)]
        columns = {name: _column([data.get(name) for data in own]) for name in node_keys}
        ids = pa.array(map(str, graph), pa.string())
        return open_frame(source, pa.table([ids, *columns.values()], ["id", *columns]))
    edges: list[Any] = [
        *graph.edges(data=True),
        *((node, "", {}) for node, n in graph.degree if n == 0),
    ]
    defaults = {"weight": 1} | graph.graph.get("edge_default", {})
    ends = [pa.array([str(edge[end]) for edge in edges], pa.string()) for end in (0, 1)]
    columns = {
        name: _column([data.get(name, defaults.get(name)) for _, _, data in edges])
        for name in dict.fromkeys(name for _, _, data in edges for name in data)
    }
    table = open_frame(source, pa.table([*ends, *columns.values()], ["source", "target", *columns]))
    table.has_lone_ids = True
    if node_keys:
        table.notes.append(f"node data beside the edges, left out: {', '.join(node_keys)}")
    return table


def _column(values: list[Any]) -> pa.Array:
    if all(isinstance(value, int | float | None) for value in values):
        return pa.array([value if value is None else float(value) for value in values], "float64")
    return pa.array([value if value is None else str(value) for value in values], pa.string())


def _read_graph(source: Input) -> Any:
    try:
        import networkx as nx
    except ImportError:
        raise UserError(f"reading {source} needs NetworkX: pip install 'bigs2v[graphs]'") from None
    form = GRAPH_FORMATS[source.suffix]
    with open_bytes(source.one_file()) as stream:
        try:
            if form == "pajek":
                return _pajek(nx, stream.read().decode("utf-8-sig"))
            if form != "gml":
                return getattr(nx, f"read_{form}")(stream)
            graph = nx.parse_gml(stream.read().decode("utf-8-sig"), label=None)
        except (nx.NetworkXError, SyntaxError, LookupError, TypeError, StopIteration) as error:
            raise ValueError(f"it is not valid {form} ({error})") from error
    # GML numbers its nodes, and keeps their names as labels.
    labels = {node: str(label) for node, label in graph.nodes(data="label") if label is not None}
    if len(set(labels.values())) < len(graph):
        return graph
    for _, data in graph.nodes(data=True):
        del data["label"]
    return nx.relabel_nodes(graph, labels)


def _pajek(nx: Any, text: str) -> Any:
    """NetworkX skips the sections that it does not know, and merges nodes of one name."""
    for section in re.findall(r"(?im)^\*(?!(?:network|vertices|edges|arcs|matrix)\b)\w+", text):
        raise ValueError(f"NetworkX does not read its {section} section; save it as GraphML")
    graph = nx.parse_pajek(re.sub(r"(?m)^%.*\n", "", text))
    count = re.search(r"(?im)^\*vertices\s+(\d+)", text)
    if count is None or int(count[1]) != len(graph):
        raise ValueError("it must list its *Vertices, each with a name of its own")
    return graph
