"""Writing a whole graph into an empty folder."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import numpy as np

from bigs2v.dataflow.workspace import Workspace
from bigs2v.readers.graph import Graph
from bigs2v.readers.relations import KEEPS_DIRECTION
from bigs2v.store.arrays import ArrayWriter
from bigs2v.store.attributes import Attributes, write_attributes
from bigs2v.store.format import shuffled_positions
from bigs2v.store.relations import Relation
from bigs2v.store.structure import Structure, write_structure

RELATIONS_SHOWN = 12


def write_store(
    work: Workspace,
    folder: Path,
    graph: Graph,
    name: str,
    fingerprints: list[str],
    earlier_layout: str | None,
) -> None:
    positions = shuffled_positions(len(graph.ids))
    writer = ArrayWriter(folder, work)
    row_of = np.empty(len(positions), np.int32)
    row_of[positions] = np.arange(len(positions))
    structure = write_structure(writer, graph, row_of)
    attributes = write_attributes(writer, graph, row_of, earlier_layout)
    writer.array("positions", positions, "<i8")
    writer.texts("ids", graph.ids.take(positions))
    if graph.labels is not None and graph.labels.matrix.nnz:
        writer.sparse("labels", graph.labels.matrix[positions], "|i1")
        writer.texts("classes", graph.labels.classes)
    if graph.splits is not None:
        writer.array("splits", graph.splits[positions], "|i1")
    if graph.types is not None:
        writer.array("types", graph.types.codes[positions], "|i1")
    if graph.reading:
        writer.texts("reading", [json.dumps(graph.reading)])
    writer.finish(
        {
            "name": name,
            "fingerprint": fingerprints[0],
            "input": fingerprints[-1],
            "nodes": len(positions),
            "node_types": graph.types.names if graph.types else [],
            "nonzeros": structure.nonzeros,
            "weight_unit": structure.weight_unit,
            "attributes": attributes.width,
            "attribute_nonzeros": attributes.nonzeros,
            "attribute_layout": attributes.layout,
            "summary": _summary(graph, structure, attributes),
        }
        | ({"relations": list(map(asdict, structure.relations))} if structure.relations else {})
    )


def _summary(graph: Graph, structure: Structure, attributes: Attributes) -> list[str]:
    counts = structure.counts
    # Every listed edge is an entry in two rows.
    edges = (
        f"edges: {counts['edges']:,} ({counts['two_way_entries'] // 2:,} listed in both "
        f"directions; duplicates: {counts['repeated_entries'] // 2:,}; "
        f"self loops: {counts['self_loops']:,})"
    )
    lines = [f"nodes: {len(graph.ids):,} ({counts['isolated']:,} isolated)", edges]
    if graph.types is not None:
        sizes = np.bincount(graph.types.codes, minlength=len(graph.types.names))
        kinds = (f"{size:,} {name}" for size, name in zip(sizes, graph.types.names, strict=True))
        lines.insert(1, f"kinds of node: {', '.join(kinds)}")
    if structure.relations:
        lines[-1] = (
            f"edges: {sum(own.edges for own in structure.relations):,} between "
            f"{counts['edges']:,} pairs of nodes (duplicates: "
            f"{(counts['repeated_entries'] + counts['two_way_entries']) // 2:,}; "
            f"self loops: {counts['self_loops']:,})"
        )
        lines += _relation_lines(structure.relations)
    elif graph.may_be_directed and 0 < counts["two_way_entries"] < 2 * counts["edges"]:
        lines.append(f"direction: only some edges are listed both ways; {KEEPS_DIRECTION}")
    if structure.weight_unit is not None:
        unit = "within each relation" if structure.relations else f"{structure.weight_unit:g}"
        lines.append(
            f"weights: divided by their median, {unit} "
            f"({counts['zero_weights']:,} edges of weight 0 left out)"
        )
    if attributes.width:
        lines.append(
            f"attributes: {attributes.width:,}, {attributes.layout} "
            f"({attributes.empty_rows:,} nodes have none)"
        )
    else:
        lines.append("attributes: none")
    if graph.labels is not None:
        labelled = np.count_nonzero(np.diff(graph.labels.matrix.indptr))
        lines.append(f"labels: {len(graph.labels.classes):,} classes on {labelled:,} nodes")
    # What the edges show of direction goes before what their file suggests.
    is_settled = counts["two_way_entries"] and graph.may_be_directed
    return lines + [note for note in graph.notes if not (is_settled and KEEPS_DIRECTION in note)]


def _relation_lines(relations: list[Relation]) -> Iterator[str]:
    for own in sorted(relations, key=lambda own: -own.edges)[:RELATIONS_SHOWN]:
        unit = f", median weight {own.weight_unit:g}" if own.weight_unit else ""
        yield f"relation {own.name}: {own.edges:,} edges, {own.describe()}{unit}"
    if len(relations) > RELATIONS_SHOWN:
        yield f"and {len(relations) - RELATIONS_SHOWN:,} smaller relations"
