"""How much each relation counts: as well as the graph predicts its held-out edges."""

import logging
from collections.abc import Callable
from itertools import zip_longest

import numpy as np
import torch

from bigs2v.model.batch import STRUCTURE
from bigs2v.model.projection import row_blocks
from bigs2v.model.recipe import Recipe
from bigs2v.model.recipe.checks import Auc, LinkCheck
from bigs2v.model.recipe.sharded import ShardedGraph
from bigs2v.model.recipe.sketch import structure_sketch
from bigs2v.store.reader import Store

log = logging.getLogger(__name__)

WIDTH, PASSES = 32, 12
STRENGTHS = 1.0, 0.7, 0.5, 0.35, 0.25, 0.15
# For a relation that is no better than chance. Long diffusions carry even a little noise far.
CHANCE_STRENGTH = 0.01
# A relation with a smaller share of the held-out edges sets no standard for the others.
MAIN_SHARE = 0.1


def weigh_relations(
    store: Store, graph_with: Callable[[list[float]], ShardedGraph], seed: int
) -> list[float]:
    """`graph_with` gives the graph with any strengths, and without its held-out edges."""
    # While they are weighed, no relation may count for much more than all the others together.
    total = sum(relation.edges for relation in store.relations)
    trial = [min(1, max(0.2, total / max(1, each.edges) - 1)) for each in store.relations]
    strengths, found = _judged(graph_with(trial), seed)
    if CHANCE_STRENGTH in strengths:  # its noise may have hidden what a faint relation says
        trial = [each if each == CHANCE_STRENGTH else 1 for each in strengths]
        graph = graph_with(trial)
        strengths, found = _judged(graph, seed, _still_linked(graph, trial))
    relations = zip(store.relations, strengths, found, strict=True)
    lowered = [f"{each.name} {own:g} (AUC {auc})" for each, own, auc in relations if own < 1]
    log.info(f"Relations that count less than in full: {', '.join(lowered[:20]) or 'none'}")
    return strengths


def sound_pairs(graph: ShardedGraph, recipe: Recipe) -> np.ndarray | None:
    """The held-out pairs that other choices go by: not those of a random relation. None is all."""
    assert graph.inputs.held_out
    relations = zip_longest(graph.inputs.held_out.by_relation, recipe.relation_strengths or ())
    sound = [among for among, strength in relations if (strength or 1) > CHANCE_STRENGTH]
    return np.unique(np.concatenate(sound)) if sound else None


def sound_degree(graph: ShardedGraph, recipe: Recipe) -> float:
    """The mean degree as if every relation counted in full, and a random one not at all."""
    store = graph.inputs.store
    if not store.relations:
        return graph.mean_degree
    relations = zip(store.relations, recipe.relation_strengths or (), strict=False)
    random = sum(each.edges for each, strength in relations if strength <= CHANCE_STRENGTH)
    return max(1, (store.nonzeros - 2 * random) / store.nodes)


def _still_linked(graph: ShardedGraph, strengths: list[float]) -> list[np.ndarray]:
    """Each sound relation's pairs, less those with an end that has only random edges left."""
    held_out, first = graph.inputs.held_out, graph.rows.start
    assert held_out
    loops = torch.empty_like(graph.roots)
    for rows in row_blocks(loops):
        own = graph.inputs.read_term(STRUCTURE, slice(first + rows.start, first + rows.stop))
        loops[rows, 0] = torch.from_numpy(own.diagonal(first + rows.start))
    ends = torch.from_numpy(held_out.pairs.flatten()).to(loops.device)
    left = graph.take(graph.degrees[:, None] * (1 - loops), ends).view(-1, 2).amin(1).cpu().numpy()
    return [
        among if strength == CHANCE_STRENGTH else among[left[among] > 0.5]
        for among, strength in zip(held_out.by_relation, strengths, strict=True)
    ]


def _judged(
    graph: ShardedGraph, seed: int, pairs: list[np.ndarray] | None = None
) -> tuple[list[float], list[Auc]]:
    held_out, constants = graph.inputs.held_out, graph.inputs.constants
    assert held_out
    check = LinkCheck(graph, seed)
    ends = check.ends(graph.settled(graph.diffused(structure_sketch(graph, WIDTH, seed), PASSES)))
    found = [check.auc(ends, among=among) for among in pairs or held_out.by_relation]
    telling = [auc for auc in found if auc.tells and auc.value > 0.5]
    main = MAIN_SHARE * max((auc.positives for auc in telling), default=0)
    best = max((auc.value - 0.5 for auc in telling if auc.positives >= main), default=0)

    def strength(auc: Auc) -> float:
        if not best or auc.positives < constants.fewest_held_out:
            return 1.0
        # A small relation can do little harm, so it must be surely near chance.
        is_sure = auc.positives >= main or max(0, auc.value - 0.5) + 3 * auc.error < best / 3
        if auc not in telling and is_sure:
            return CHANCE_STRENGTH
        share = (auc.value - 0.5 + auc.error) / best
        return min(STRENGTHS, key=lambda each: abs(each - share))

    return list(map(strength, found)), found
