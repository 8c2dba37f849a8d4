"""Recommending: how many of each node's test edges are among its best candidates."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch

from bigs2v.answers.links.evidence import Viewpoints
from bigs2v.answers.links.fitting import fit_links
from bigs2v.answers.links.model import BLOCK_QUERIES, CANDIDATES, Found, LinkModel, in_blocks
from bigs2v.answers.links.queries import Lists
from bigs2v.answers.links.questions import Question
from bigs2v.answers.links.wiring import Wiring, has_edges
from bigs2v.evaluation.links import RECALL, main_relations
from bigs2v.run.listed_edges import listed_edges
from bigs2v.store.holdout import Holdout
from bigs2v.store.pairs import kinds_of
from bigs2v.store.reader import Store
from bigs2v.store.relations import TypedEdges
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
MOST_QUERIES, MOST_ARROWS = 50_000, 10_000

Table = dict[str, dict[str, float]]


@dataclass(frozen=True)
class Trial:
    """The graph's edges, and those to find. A node that it lacks is numbered on from its own."""

    wiring: Wiring
    test: TypedEdges
    """The code -1 stands for any relation."""
    kinds: np.ndarray | None

    @classmethod
    def held_out(cls, holdout: Holdout) -> "Trial":
        wiring = Wiring.of(holdout.store).without(holdout.present)
        return cls(wiring, holdout.held_edges, holdout.kinds)

    @classmethod
    def read(cls, path: str, store: Store, dataset: DatasetOptions) -> "Trial":
        test, wiring = listed_edges(path, "test_edges", store, dataset), Wiring.of(store)
        old, inside = np.zeros(len(test.codes), bool), np.maximum(*test[2:4]) < store.nodes
        for code in np.unique(test.codes).tolist():
            mask, own = np.zeros((1, len(store.terms) or 1), bool), inside & (test.codes == code)
            mask[0, list(_question(wiring, code).terms)] = True
            edges = tuple(wiring.views(mask)[0])
            old[own] = has_edges(edges, test.sources[own], test.targets[own])
        old |= inside & (test.sources == test.targets)
        if old.all():
            raise UserError(f"every edge of {path} is in the graph: train without the test edges")
        if old.any():
            log.warning(f"Left out: {old.sum():,} of {len(old):,} test edges, which the graph has")
        return cls(wiring, test.take(~old), kinds_of(store))


def _question(wiring: Wiring, code: int) -> Question:
    """A relation's source asks, or in a plain graph the first kind."""
    name = wiring.relations[code].name if code >= 0 and wiring.relations else None
    return Question.all_of(wiring.relations, wiring.kind_names, name)[0]


def score_recommending(trial: Trial, store: Store, with_attributes: bool = True) -> dict[str, Any]:
    """The report's part. Each main relation has a model of its own, and all are then pooled."""
    test, ranked, directions, edges = trial.test, {}, {}, 0
    for code in main_relations(test) or [int(test.codes[0])]:
        question, own = _question(trial.wiring, code), test.take(test.codes == code)
        relations = test.relations if code < 0 else test.relations[code : code + 1]
        name = relations[0].name if len(relations) == 1 else "any"
        model, _ = fit_links(trial.wiring, question, store if with_attributes else None)
        pairs, is_directed = np.c_[own.sources, own.targets], any(r.directed for r in relations)
        is_mutual, edges = question.kind in question.among, edges + len(pairs)
        if is_mutual and not is_directed:
            pairs = np.r_[pairs, pairs[:, ::-1]]
        size = max(store.nodes, pairs.max() + 1)
        held = sp.csr_array((np.ones(len(pairs), bool), pairs.T), (size, size))
        sources = np.random.default_rng(0).permutation(np.flatnonzero(np.diff(held.indptr)))
        sources = sources[:MOST_QUERIES]
        rows = np.where(sources < store.nodes, sources, -1)
        found = _ranked(model, rows, None if trial.wiring.kind_names else trial.kinds)
        wanted = Lists.of_rows(held[sources])
        ranked[name] = len(rows), {key: recall_and_ndcg(found[key], wanted) for key in found}
        if is_mutual and is_directed and len(arrows := _one_way(model, held)):
            directions[name] = len(arrows), dict(_directions(model, arrows))
        del model
    scores = {"test_edges": edges, "test_edges_unscored": len(test.codes) - edges}
    queries, pooled = _pooled(ranked)
    parts: dict[str, Any] = {"test_nodes": queries, "recommending": pooled}
    if len(ranked) > 1:
        parts["recommending_by_relation"] = _by_relation(ranked, RECALL)
    if directions:
        count, overall = _pooled(directions)
        apart = _by_relation(directions, "all") if len(directions) > 1 else {}
        parts["direction"] = {key: row | apart.get(key, {}) for key, row in overall.items()}
        parts["one_way_edges"] = count
    return scores | parts


def _pooled(tables: dict[str, tuple[int, Table]]) -> tuple[int, Table]:
    """Each relation's table is a mean over so many nodes or edges."""
    total, first = sum(count for count, _ in tables.values()), next(iter(tables.values()))[1]
    return total, {
        method: {
            key: sum(n / total * own[method][key] for n, own in tables.values()) for key in row
        }
        for method, row in first.items()
    }


def _by_relation(tables: dict[str, tuple[int, Table]], key: str) -> Table:
    methods = next(iter(tables.values()))[1]
    return {each: {name: own[each][key] for name, (_, own) in tables.items()} for each in methods}


def _one_way(model: LinkModel, held: sp.csr_array) -> np.ndarray:
    """Some test edges between known nodes, whose reverse is no edge."""
    pairs = np.column_stack((held > held.T).nonzero()).astype(np.int64)
    pairs = pairs[pairs.max(1, initial=0) < len(model.evidence.slots)]
    pairs = pairs[~has_edges(tuple(model.evidence.wanted), pairs[:, 1], pairs[:, 0])]
    return np.random.default_rng(0).permutation(pairs)[:MOST_ARROWS]


def _directions(model: LinkModel, arrows: np.ndarray) -> Iterator[tuple[str, dict[str, float]]]:
    """How often an edge scores above its reverse, in percent. A tie counts half."""
    (sources, targets), wanted = np.r_[arrows, arrows[:, ::-1]].T, model.evidence.wanted
    asked = Lists(np.arange(len(targets) + 1), targets.astype(np.int32))
    ins = 1 + np.bincount(wanted.nodes, minlength=len(model.evidence.slots))[targets]
    for name, scores in {
        LINK_MODEL: model.score(model.evidence.known(sources), asked, torch.get_num_threads()),
        "popularity": ins,
        "both degrees": ins * (1 + np.diff(wanted.indptr)[sources]),
    }.items():
        lead = np.sign(scores[: len(arrows)] - scores[len(arrows) :])
        yield name, {"all": 50 + 50 * float(lead.mean())}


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
