"""A graph that was read, in a form that is easy to compare."""

import zipfile
from pathlib import Path

import numpy as np

from bigs2v.readers.nodes import node_names
from bigs2v.store.relations import terms_of


def contents(graph):
    """The nodes, and the edges as sorted (end, end, weight). With kinds, an id is `kind:id`."""
    ids = graph.ids.to_pylist()
    if graph.types:
        ids = [f"{graph.types.names[c]}:{i}" for c, i in zip(graph.types.codes, ids, strict=True)]
    edges = []
    for sources, targets, weights, _ in graph.edges:
        weights = np.ones(len(sources)) if weights is None else weights[:]
        edges += zip(sources[:], targets[:], weights.tolist(), strict=True)
    return set(ids), {(*sorted((ids[a], ids[b])), w) for a, b, w in edges}


def arrows(rows, relations, names):
    """The weight of each `source relation target`. An undirected edge comes once."""
    names, terms, found = names.to_pylist(), terms_of(relations), {}
    owners = np.repeat(names, np.diff(rows.indptr))
    for source, target, term, weight in zip(owners, *rows[1:4], strict=True):
        relation, side, target = relations[terms[term].relation], terms[term].side, names[target]
        is_first = source < target
        if relation.source != relation.target:
            is_first = source.startswith(f"{relation.source}:")
        if side == "out" or (side == "both" and is_first):
            found[f"{source} {relation.name} {target}"] = weight
    return found


def stored_arrows(store):
    return arrows(store.term_rows(0, store.nodes), store.relations, node_names(store.node_table()))


def expected(text):
    """The same from text such as `a-b b-c=2.5 alone`."""
    nodes, edges = set(), set()
    for word in text.split():
        ends, _, weight = word.partition("=")
        ends = sorted(end.replace("_", " ") for end in ends.split("-"))
        nodes.update(ends)
        if len(ends) == 2:
            edges.add((*ends, float(weight or 1)))
    return nodes, edges


def write(name, content):
    """Text, bytes, an array, or for a zip archive a mapping of its members."""
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        np.save(path, content)
    elif isinstance(content, dict):
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for member, text in content.items():
                archive.writestr(member, text)
    elif callable(content):
        content(path)
    else:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path
