"""From whatever `fit` and `transform` are given, to a store or a graph of new nodes."""

import os
import tempfile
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
from bigs2v.readers.graph import Graph, as_csr, graph_from_arrays
from bigs2v.readers.nodes import node_names
from bigs2v.readers.pairs import Pairs, read_typed_pairs, relation_named
from bigs2v.readers.relations import Relation
from bigs2v.readers.sources import holds_whole_graph
from bigs2v.run.encoder import Encoder
from bigs2v.run.node_index import NodeIndex
from bigs2v.store.build import Kept, ensure_store, store_from_arrays, store_from_tables
from bigs2v.support.errors import UserError
from bigs2v.support.files import expanded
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
    graph, order = pairs_as_table(plain(graph)), None
    if matrices := as_matrices(graph, attributes):
        adjacency, attributes, ids = matrices
        if second is not None or len(options.node_types) > 1:
            raise UserError("a graph with two kinds of node must be a table or a file of edges")
        if attributes is None or is_matrix(attributes):
            store = store_from_arrays(stores, NAME, adjacency, attributes, ids=ids, earlier=earlier)
            return store, options, None
        graph, order = matrices.edge_table(), matrices.all_ids()
    given = {"edges": graph, "attributes": attributes, "second_attributes": second}
    given = {key: plain(each) for key, each in given.items() if each is not None}
    if all(map(is_path, given.values())):
        files: dict[str, Any] = {key: os.fspath(path) for key, path in given.items()}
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


def _as_file(given: Any, stem: Path) -> Path:
    if is_path(given):
        return Path(given)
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
    graph, attributes = pairs_as_table(plain(graph), len(trained)), plain(attributes)
    if graph is None and is_matrix(attributes):
        return _below(encoder, trained, None, attributes)
    matrices = as_matrices(graph, attributes)
    if matrices is None:
        if is_matrix(attributes):
            raise UserError("beside an edge list, new nodes' attributes need ids: pass a table")
        return read_new(encoder, graph, attributes, second_attributes), None
    adjacency, attributes, ids = matrices
    if ids is None:
        rows, columns = adjacency.shape[0], adjacency.shape[-1]
        if rows != columns or rows < len(trained):
            return _below(encoder, trained, adjacency, attributes)
        ids = pa.concat_arrays([node_names(trained.table), _numbered(trained, rows - len(trained))])
    return _graph_of(encoder, Matrices(adjacency, attributes, ids)), ids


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
    ids = pa.concat_arrays([node_names(trained.take(linked)), numbers])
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
    adjacency, attributes, ids = matrices
    if attributes is not None and not is_matrix(attributes):
        return read_new(encoder, matrices.edge_table(), attributes)
    width = encoder.architecture.attributes
    if attributes is None:
        attributes = sp.csr_array((adjacency.shape[0], width), dtype=np.float32)
    if attributes.shape[1:] != (width,):
        raise UserError(
            f"the model was trained on {width:,} attributes, "
            f"and these have the shape {attributes.shape}"
        )
    return graph_from_arrays("the graph", adjacency, attributes if width else None, ids=ids)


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
