"""Recommending: how many of each node's test edges are among its best candidates."""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
import torch

from bigs2v.answers.links.evidence import Viewpoints
from bigs2v.answers.links.fitting import fit_links
from bigs2v.answers.links.model import BLOCK_QUERIES, CANDIDATES, Found, LinkModel, in_blocks
from bigs2v.answers.links.queries import Lists
from bigs2v.answers.links.questions import Question
from bigs2v.answers.links.wiring import Wiring
from bigs2v.readers.graph import find
from bigs2v.readers.nodes import node_names, table_of_nodes
from bigs2v.readers.pairs import read_pairs
from bigs2v.store.holdout import Holdout, kinds_of
from bigs2v.store.reader import Store
from bigs2v.support.errors import UserError
from bigs2v.tables.options import DatasetOptions

log = logging.getLogger(__name__)

LINK_MODEL, CUTS = "link model", (10, 20)
# Each control ranks by one of the link model's features.
CONTROLS = {
    "popularity": "target's degree",
    "paths of 2": "two edges",
    "paths of 3": "share through rare",
}
MOST_QUERIES = 50_000


@dataclass(frozen=True)
class Trial:
    """The graph's edges, and those to find. A node that it lacks is numbered on from its own."""

    edges: Lists
    pairs: np.ndarray
    kinds: np.ndarray | None

    @classmethod
    def held_out(cls, holdout: Holdout) -> "Trial":
        edges, pairs = Lists.of_rows((holdout.kept + holdout.kept.T).tocsr()), holdout.present
        if types := holdout.store.node_types():
            pairs = np.where(types[0][pairs[:, :1]], pairs[:, ::-1], pairs)
        return cls(edges, pairs, holdout.kinds)

    @classmethod
    def read(cls, path: str, store: Store, dataset: DatasetOptions) -> "Trial":
        ends, types = read_pairs(path, "test_edges", dataset), store.node_types()
        count, kinds = len(ends[0]), np.repeat([0, 1], len(ends[0]))
        names = node_names(table_of_nodes(pa.concat_arrays(ends), types and (kinds, types[1])))
        known = node_names(store.node_table())
        pairs = find(names, pa.concat_arrays([known, names])).astype(np.int64).reshape(2, -1).T
        if (pairs >= store.nodes).all():
            raise UserError(
                f"no id of {path} is in the graph: they look like {names[0].as_py()!r}, "
                f"and the graph's like {known[0].as_py()!r}"
            )
        matrix, old = store.structure_rows(0, store.nodes), np.zeros(count, bool)
        inside = (pairs < store.nodes).all(1)
        old[inside] = matrix[pairs[inside, 0], pairs[inside, 1]] != 0 if inside.any() else False
        if old.all():
            raise UserError(f"every edge of {path} is in the graph: train without the test edges")
        if old.any():
            log.warning(f"Left out: {old.sum():,} of {count:,} test edges, which the graph has")
        return cls(Lists.of_rows(matrix), pairs[~old], kinds_of(store, matrix))


def score_recommending(test: Trial, store: Store, with_attributes: bool = True) -> dict[str, Any]:
    """The report's part. With two named kinds, nodes of the first get links to the second."""
    types, count = store.node_types(), store.nodes
    codes, names = types or (None, [])
    wiring, question = Wiring(*test.edges, None, [], codes, names), Question.all_of([], names)[0]
    model, _ = fit_links(wiring, question, store if with_attributes else None)
    pairs = test.pairs if types else np.r_[test.pairs, test.pairs[:, ::-1]]
    size = max(count, pairs.max() + 1)
    held = sp.csr_array((np.ones(len(pairs), bool), pairs.T), (size, size))
    sources = np.random.default_rng(0).permutation(np.flatnonzero(np.diff(held.indptr)))
    sources = sources[:MOST_QUERIES]
    ranked = _ranked(model, np.where(sources < count, sources, -1), None if types else test.kinds)
    held = Lists.of_rows(held[sources])
    return {
        "test_edges": len(test.pairs),
        "test_nodes": len(sources),
        "recommending": {name: recall_and_ndcg(found, held) for name, found in ranked.items()},
    }


def _ranked(model: LinkModel, rows: np.ndarray, kinds: np.ndarray | None) -> dict[str, Found]:
    """`kinds` are those that the edges show in a graph that names none."""
    evidence, queries = model.evidence, model.evidence.known(rows)
    suggested = model.lookalikes.of(queries)
    wanted = CANDIDATES if kinds is None else (*CANDIDATES[:2], 5 * max(CUTS))

    def best(block: slice) -> list[Found]:
        views = Viewpoints(evidence, queries.take(np.arange(block.start, block.stop)))
        pairs = views.candidates(suggested[block], wanted)
        owners, features = pairs.owners + block.start, pairs.features
        fit = np.ones(len(owners), bool)
        if kinds is not None:
            fit = (kinds[pairs.nodes] != kinds[rows[owners]]) | (rows[owners] < 0)
        # Where there is no path, a control falls back on popularity.
        controls = (features[evidence.names.index(name)] for name in CONTROLS.values())
        scores = model.scores(views, pairs), *(each + 1e-5 * features[0] for each in controls)
        return [Found.best(owners[fit], pairs.nodes[fit], s[fit], max(CUTS)) for s in scores]

    parts = in_blocks("Recommending", best, len(rows), BLOCK_QUERIES, torch.get_num_threads())
    return {
        name: Found(*map(np.concatenate, zip(*own, strict=True)))
        for name, own in zip((LINK_MODEL, *CONTROLS), zip(*parts, strict=True), strict=True)
    }


def recall_and_ndcg(found: Found, held: Lists) -> dict[str, float]:
    """In percent, as means over the queries."""
    wanted, scores = np.diff(held.indptr), {}
    hits = np.isin((found.owners.astype(np.int64) << 32) + found.nodes, held.codes())
    for cut in CUTS:
        discounts, chosen = 1 / np.log2(np.arange(cut) + 2), hits & (found.ranks <= cut)
        owners, ideal = found.owners[chosen], discounts.cumsum()[np.minimum(wanted, cut) - 1]
        scores[f"recall@{cut}"] = (1 / wanted[owners]).sum()
        scores[f"ndcg@{cut}"] = (discounts[found.ranks[chosen] - 1] / ideal[owners]).sum()
    return {name: 100 * float(total) / len(wanted) for name, total in scores.items()}
