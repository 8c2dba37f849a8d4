"""A graph that was read, in a form that is easy to compare."""

import zipfile
from pathlib import Path

import numpy as np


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
