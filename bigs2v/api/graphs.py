"""From whatever `fit` and `transform` are given, to a store or a graph of new nodes."""

import os
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.sparse as sp

from bigs2v.answers.inference import read_new
from bigs2v.api.objects import Matrices, as_matrices, is_matrix, is_path, plain
from bigs2v.api.pairs import pairs_as_table
from bigs2v.api.typed import one_relation
from bigs2v.dataflow.texts import concatenated
from bigs2v.readers.graph import Graph, as_csr, graph_from_arrays
from bigs2v.readers.new_nodes import put_in_known_order
from bigs2v.readers.nodes import node_names, table_of_nodes
from bigs2v.readers.pairs import Pairs, read_typed_pairs, relation_named
from bigs2v.readers.relations import Relation, TypedEdges
from bigs2v.readers.sources import holds_whole_graph
from bigs2v.run.encoder import Encoder
from bigs2v.run.node_index import NodeIndex
from bigs2v.store.build import Kept, ensure_store, store_from_arrays, store_from_tables
from bigs2v.support.errors import UserError
from bigs2v.support.files import as_text, expanded
from bigs2v.tables.inputs import frame_input
from bigs2v.tables.options import DatasetOptions

NAME = "graph"


def store_for(
    graph: Any,
    attributes: Any,
    second: Any,
    options: DatasetOptions,
    stores: Path,
    earlier: Any,
    kept: Kept,
) -> tuple[Path, DatasetOptions, pa.Array | None]:
    """The store, the options with any files in them, and the ids where their order is not its."""
    if isinstance(graph, Mapping) and isinstance(graph.get("relations"), Mapping):
        if attributes is not None or second is not None or graph.keys() - {"nodes", "relations"}:
            raise UserError("a dict of a graph has nodes and relations, and holds its attributes")
        return *_named_store(graph, options, stores, earlier, kept), None
    graph, order = pairs_as_table(plain(graph), relation_column=options.relation_column), None
    if matrices := as_matrices(graph, attributes, options, earlier):
        adjacency, attributes, ids, types, names = matrices
        if second is not None or len(options.node_types) > 1:
            raise UserError("dataset.node_types and second_attributes are for tables and files")
        if attributes is None or is_matrix(attributes):
            if options.directed and not isinstance(adjacency, TypedEdges):
                adjacency = one_relation(adjacency, True)
            keys = {"ids": ids, "types": types, "attribute_names": names, "earlier": earlier}
            return store_from_arrays(stores, NAME, adjacency, attributes, **keys), options, None
        graph, order = matrices.edge_table(options.relation_column), matrices.all_ids()
    given = {"edges": graph, "attributes": attributes, "second_attributes": second}
    given = {key: plain(each) for key, each in given.items() if each is not None}
    if all(map(is_path, given.values())):
        files: dict[str, Any] = {key: as_text(path) for key, path in given.items()}
        if list(files) == ["edges"] and holds_whole_graph(expanded(files["edges"])):
            files = {"path": files["edges"]}
        options = replace(options, **files)
        return ensure_store(options, stores, earlier, kept), options, order
    if not any(is_path(each) or is_matrix(each) for each in given.values()):
        store = store_from_tables(
            stores, NAME, options=options, earlier=earlier, kept=kept, **given
        )
        return store, options, order
    # A mixture meets the readers as files, which they know how to join.
    with tempfile.TemporaryDirectory() as folder:
        files = {key: str(_as_file(each, Path(folder, key))) for key, each in given.items()}
        return ensure_store(replace(options, **files), stores, earlier, kept), options, order


def _named_store(
    graph: Mapping[str, Any], options: DatasetOptions, stores: Path, earlier: Any, kept: Kept
) -> tuple[Path, DatasetOptions]:
    """From what a dataset's YAML holds, where a table or a matrix may stand for a path."""
    with tempfile.TemporaryDirectory() as folder:
        written: dict[int, str] = {}

        def with_files(value: Any, key: str) -> Any:
            if isinstance(value, Mapping):
                return {name: with_files(own, str(name)) for name, own in value.items()}
            if isinstance(value, list):
                return [with_files(own, key) for own in value]
            if not (hasattr(value, "columns") or is_matrix(plain(value))):
                return value
            # A table that is given twice stays one file.
            if id(value) not in written:
                (own := Path(folder, str(len(written)))).mkdir()
                written[id(value)] = str(_as_file(plain(value), own / key))
            return written[id(value)]

        # Nodes first, as the index of their table may hold the ids.
        named = {key: with_files(graph.get(key) or {}, key) for key in ("nodes", "relations")}
        options = replace(options, **named)
        path = ensure_store(options, stores, earlier, kept)
    gone = {key: own.removeprefix(f"{folder}{os.sep}") for key, own in options.paths().items()}
    return path, options.with_paths(gone)


def _as_file(given: Any, stem: Path) -> Path:
    if is_path(given):
        return expanded(given)
    if sp.issparse(given):
        sp.save_npz(path := stem.with_suffix(".npz"), sp.csr_array(given), compressed=False)
    elif is_matrix(given):
        np.save(path := stem.with_suffix(".npy"), given)
    else:
        pq.write_table(frame_input(given, stem.name).frame, path := stem.with_suffix(".parquet"))
    return path


def new_graph(
    encoder: Encoder, trained: NodeIndex, graph: Any, attributes: Any, second_attributes: Any
) -> tuple[Graph, pa.Array | None]:
    """The graph to embed, and the ids of the rows to return, where the input has rows."""
    column = encoder.dataset.relation_column
    graph, attributes = pairs_as_table(plain(graph), len(trained), column), plain(attributes)
    if graph is None and is_matrix(attributes):
        return _below(encoder, trained, None, attributes)
    matrices = as_matrices(graph, attributes, encoder.dataset)
    if matrices is None:
        if is_matrix(attributes):
            raise UserError("beside an edge list, new nodes' attributes need ids: pass a table")
        return read_new(encoder, graph, attributes, second_attributes, trained), None
    adjacency, attributes, ids, types, _ = matrices
    if ids is None:
        is_typed = isinstance(adjacency, TypedEdges)
        rows = adjacency.nodes if is_typed else adjacency.shape[0]
        if is_typed and rows < len(trained):
            raise UserError(f"the Data must begin with the {len(trained):,} trained nodes")
        if not is_typed and (rows != adjacency.shape[-1] or rows < len(trained)):
            return _below(encoder, trained, adjacency, attributes)
        ids = concatenated([node_names(trained.table), _numbered(trained, rows - len(trained))])
    return _graph_of(encoder, matrices._replace(ids=ids)), node_names(table_of_nodes(ids, types))


def pairs_of(
    given: Any, dataset: DatasetOptions, relations: list[Relation], relation: str | None
) -> Pairs:
    """From a file or table, or from any sequence of pairs, which may each end in a relation."""
    if not (isinstance(given, str | os.PathLike) or hasattr(given, "columns")):
        rows = given.tolist() if hasattr(given, "tolist") else list(given)
        widths = {len(row) if isinstance(row, list | tuple) else 0 for row in rows}
        if widths - {2} and not (widths == {3} and relations):
            raise UserError("pairs must be rows of two ids, such as [(source, target)]")
        cells = [
            pa.array([str(row[at]) for row in rows], pa.string())
            for at in range(max(widths, default=2))
        ]
        if len(cells) == 2:
            number = -1 if relation is None else relation_named(relations, relation)
            return Pairs(cells[0], cells[1], np.full(len(rows), number), "pairs")
        given = pa.table(cells, ["source", "target", "relation"])
    return read_typed_pairs(given, "pairs", dataset, relations, relation)


def _below(
    encoder: Encoder, trained: NodeIndex, edges: Any, attributes: Any
) -> tuple[Graph, pa.Array]:
    """From rows for the new nodes alone, which go below those of the trained ones."""
    old, new = len(trained), (attributes if edges is None else edges).shape[0]
    edges = sp.csr_array((new, old), dtype=bool) if edges is None else as_csr(edges, "the edges")
    if edges.shape not in ((new, old), (new, old + new)):
        raise UserError(
            f"a matrix of edges needs a column for each of the {old:,} trained nodes, and then "
            f"one for each new node or none, but its shape is {edges.shape}"
        )
    # Only the trained nodes that are linked to stay, so the work does not grow with the model.
    linked = np.unique(edges.indices[edges.indices < old])
    columns = np.r_[linked, old : old + new].searchsorted(edges.indices)
    edges = sp.csr_array((edges.data, columns, edges.indptr), (new, len(linked) + new))
    if is_matrix(attributes):
        attributes = as_csr(attributes, "the attribute matrix")
        if attributes.ndim != 2 or attributes.shape[0] != new:
            raise UserError(f"the attributes must have {new:,} rows, not shape {attributes.shape}")
        attributes = _padded(attributes, len(linked))
    numbers = _numbered(trained, new)
    ids = concatenated([node_names(trained.take(linked)), numbers])
    return _graph_of(encoder, Matrices(_padded(edges, len(linked)), attributes, ids)), numbers


def _padded(matrix: sp.csr_array, rows: int) -> sp.csr_array:
    indptr = np.r_[np.zeros(rows, int), matrix.indptr]
    return sp.csr_array((matrix.data, matrix.indices, indptr), (len(indptr) - 1, matrix.shape[1]))


def _numbered(trained: NodeIndex, count: int) -> pa.Array:
    """New rows are named by their number, as in `fit`, unless a trained node has such a name."""
    numbers = [str(len(trained) + row) for row in range(count)]
    while (trained.find(numbers) >= 0).any():
        numbers = [f"new {number}" for number in numbers]
    return pa.array(numbers, pa.string())


def _graph_of(encoder: Encoder, matrices: Matrices) -> Graph:
    _, attributes, ids, types, names = matrices
    if attributes is not None and not is_matrix(attributes):
        return read_new(encoder, matrices.edge_table(encoder.dataset.relation_column), attributes)
    known, width = encoder.columns, encoder.architecture.attributes
    if types and (unknown := [kind for kind in types.names if kind not in known.kinds]):
        raise UserError(f"the graph: the run has no kind of node {unknown[0]!r}")
    if attributes is None:
        attributes = sp.csr_array((len(matrices.all_ids()), width), dtype=np.float32)
    if names is None and attributes.shape[1:] != (width,):
        raise UserError(
            f"the model was trained on {width:,} attributes, "
            f"and these have the shape {attributes.shape}"
        )
    edges, attributes = (
        _as_trained(matrices.adjacency, known.relations),
        attributes if width else None,
    )
    graph = graph_from_arrays("the graph", edges, attributes, ids=ids, types=types)
    graph.relations = known.relations
    if names is not None:
        graph.attribute_names = names
        put_in_known_order(graph, known)
    return graph


def _as_trained(edges: Any, relations: list[Relation]) -> Any:
    """Numbered as the run's relations, and with weights only where those had any."""
    if not relations:
        return edges
    if not isinstance(edges, TypedEdges):
        edges = one_relation(edges, relations[0].directed, relations[0].name)
        if len(relations) > 1 and len(edges.sources):
            raise UserError(f"the run has {len(relations):,} relations, and these edges name none")
    edges = edges.numbered_as(relations, "the graph")
    if edges.weights is None:
        return edges
    has_weights = np.array([own.weight_unit is not None for own in relations])[edges.codes]
    return edges._replace(weights=np.where(has_weights, edges.weights, edges.weights != 0))


def label_table(labels: Any) -> Any:
    """A dict or a pandas Series, from ids to classes, as a table. Anything else stays as it is."""
    if is_matrix(labels := plain(labels)) or isinstance(labels, list | tuple):
        raise UserError("labels need ids: pass a dict by id, a Series, a table or a file")
    if is_path(labels) or hasattr(labels, "columns") or not hasattr(labels, "items"):
        return labels
    pairs = [
        (str(node), each.item() if hasattr(each, "item") else each)
        for node, value in labels.items()
        for each in (value if isinstance(value, list | tuple | set | np.ndarray) else [value])
    ]
    try:
        classes = pa.array([each for _, each in pairs], from_pandas=True)
    except pa.ArrowException as error:
        raise UserError(f"the labels are not of one type: {error}") from error
    return pa.table({"id": pa.array([node for node, _ in pairs], pa.string()), "label": classes})
