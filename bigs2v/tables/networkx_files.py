"""The graph formats that NetworkX reads for us, as Tables."""

import re
from typing import Any

import pyarrow as pa

from bigs2v.support.errors import UserError
from bigs2v.tables.arrow_table import open_frame
from bigs2v.tables.delimited.records import BYTE_ORDER_MARK
from bigs2v.tables.inputs import Input
from bigs2v.tables.limits import check_nodes, open_bytes
from bigs2v.tables.table import Table

GRAPH_FORMATS = {".graphml": "graphml", ".gexf": "gexf", ".gml": "gml", ".net": "pajek"}


def open_graph_file(source: Input, key: str, encoding: str) -> Table:
    """The edges of a GraphML, GEXF, GML or Pajek file, or for another key the data of its nodes."""
    graph = _read_graph(source, encoding)
    node_keys = list(dict.fromkeys(name for _, data in graph.nodes(data=True) for name in data))
    if key != "edges":
        own = [graph.graph.get("node_default", {}) | data for _, data in graph.nodes(data=True)]
        columns = {name: _column([data.get(name) for data in own]) for name in node_keys}
        ids = pa.array(map(str, graph), pa.string())
        return open_frame(source, pa.table([ids, *columns.values()], ["id", *columns]))
    edges = list(graph.edges(data=True))
    edges += [(node, "", {}) for node, degree in graph.degree if not degree]
    defaults = {"weight": 1} | graph.graph.get("edge_default", {})
    ends = [pa.array([str(edge[end]) for edge in edges], pa.string()) for end in (0, 1)]
    columns = {
        name: _column([data.get(name, defaults.get(name)) for _, _, data in edges])
        for name in dict.fromkeys(name for _, _, data in edges for name in data)
    }
    table = open_frame(source, pa.table([*ends, *columns.values()], ["source", "target", *columns]))
    table.has_lone_ids, table.is_directed = True, graph.is_directed()
    if node_keys:
        table.notes.append(f"node data beside the edges, left out: {', '.join(node_keys)}")
    return table


def _column(values: list[Any]) -> pa.Array:
    if all(isinstance(value, int | float | None) for value in values):
        return pa.array([value if value is None else float(value) for value in values], "float64")
    return pa.array([value if value is None else str(value) for value in values], pa.string())


def _read_graph(source: Input, encoding: str) -> Any:
    try:
        import networkx as nx
    except ImportError:
        raise UserError(f"reading {source} needs NetworkX: pip install 'bigs2v[graphs]'") from None
    form = GRAPH_FORMATS[source.suffix]
    with open_bytes(source.one_file()) as stream:
        try:
            if form in ("graphml", "gexf"):  # XML names its own encoding.
                return getattr(nx, f"read_{form}")(stream)
            text = stream.read().decode(encoding).removeprefix(BYTE_ORDER_MARK)
            if form == "pajek":
                return _pajek(nx, text)
            graph = nx.parse_gml(text, label=None)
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
    text = re.sub(r"(?m)^%.*\n", "", text)
    # Vertices that are only counted are named by their numbers.
    if bare := re.search(r"(?i)\*vertices\s+(\d+).*\n(?=\*)", text):
        check_nodes(int(bare[1]), "the Pajek file")
        listed = "".join(f"{node} {node}\n" for node in range(1, int(bare[1]) + 1))
        text = text.replace(bare[0], bare[0] + listed)
    graph = nx.parse_pajek(text)
    count = re.search(r"(?im)^\*vertices\s+(\d+)", text)
    if count is None or int(count[1]) != len(graph):
        raise ValueError("it must list its *Vertices, each with a name of its own")
    return graph
