"""What a run decides for itself, by its held-out edges and attributes. It never sees labels.

A run saves what it chose, so these rules may change without touching earlier runs.
"""

import logging
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from bigs2v.model.projection import unit_
from bigs2v.model.recipe import Recipe
from bigs2v.model.recipe.checks import Auc, LinkCheck, hidden_attributes
from bigs2v.model.recipe.sharded import ShardedGraph
from bigs2v.model.recipe.sketch import AttributeSketch, Sketch
from bigs2v.model.recipe.weighing import sound_degree, sound_pairs
from bigs2v.store.reader import Store

log = logging.getLogger(__name__)

# What fails its check still counts this much: enough for a classifier, and too little to harm.
STRENGTHS = 1.0, 0.7, 0.5, 0.35, 0.25, 0.15
# For attributes that predict only each other, and for a lone one that cannot be checked.
DOUBTFUL_STRENGTH = 0.35
# The AUC that attributes may cost. Those of few directions blur every cosine, and a classifier
# finds them at any strength. Richer ones need their share of the dimensions.
TOLERATED_AUC, TOLERATED_AUC_IF_RICH, RICH_DIRECTIONS = 0.007, 0.05, 12
# Attributes of so few directions, as a share of the dimensions, get dimensions of their own.
PLAIN_SHARE = 1 / 12
# Edges count for nothing at the first AUC, and in full from the second.
RANDOM_AUC, SOUND_AUC = 0.56, 0.66

# Classes stay clear for longer than single links do, so the diffusion goes on while it costs less
# than that AUC: to the usual reach, or a longer one in a sparse graph. A gain always counts.
REACHES, USUAL_REACH, SPARSE_REACH, SPARSE_DEGREE = (4, 8, 15, 26, 48, 92), 15, 48, 8
GAINED_AUC, SPARED_AUC = 0.003, 0.03
# A walk has mixed once more passes turn the vectors less than this. A sparse graph's is only slow.
MIXED = 0.99
REACH_DIMENSIONS = 32
# Without attributes and with full ones: they give the close neighbourhood more to say.
NEAR_WEIGHTS = 0.25, 0.6
POPULARITY, FEWEST_DIMENSIONS_FOR_POPULARITY = 1.5, 8


def choose(sketch: Sketch, recipe: Recipe, seed: int) -> dict[str, float]:
    """A value for each key that the recipe leaves open."""
    graph, attributes, width = sketch.graph, sketch.attributes, sketch.structure.shape[1]
    check = LinkCheck(graph, seed, sound_pairs(graph, recipe))
    sparse = sound_degree(graph, recipe) < SPARSE_DEGREE
    reach, far = _reach(graph, sketch.structure, check, sparse)
    linked = unit_(torch.cat([check.ends(sketch.structure), far], 1))
    found = {"the edges": check.auc(linked)}
    structure_strength, strength, directions, coherent = 1.0, 0.0, 0, False
    if attributes and attributes.coverage:
        own = check.ends(attributes.vectors)
        near = unit_(check.ends(graph.averaged(attributes.vectors)))
        found["the attributes"] = by_attributes = check.auc(own, near)
        hidden = hidden_attributes(graph, attributes, seed)
        coherent, directions = hidden.tells and hidden.value > 0.5, attributes.directions_spanned
        structure_strength = _structure_strength(graph.inputs.store, *found.values())
        if structure_strength < 1:
            strength = 1.0
        elif not check.count:
            strength = 1.0 if directions > 1 else DOUBTFUL_STRENGTH
        else:
            most = 1 if by_attributes.tells else DOUBTFUL_STRENGTH * coherent
            most = min(most, (2 * attributes.coverage) ** 0.5)
            described = torch.cat([own, near], 1)
            strength = _affordable(check, linked, described, most, _is_rich(graph, attributes))
    _report(found, check.count, coherent)

    if recipe.attributes_strength is not None:
        strength = recipe.attributes_strength
    if strength >= 0.7:  # attributes already say what only a long way through the edges would
        reach = min(reach, REACHES[sparse])
    has_popularity = (
        width >= FEWEST_DIMENSIONS_FOR_POPULARITY and structure_strength > STRENGTHS[-1]
    )
    chosen = {
        "structure_strength": structure_strength,
        "attributes_strength": strength,
        "reach": reach,
        "near_weight": round(float(np.interp(strength, (0, 1), NEAR_WEIGHTS)), 2),
        "plain_attributes": directions * (directions <= PLAIN_SHARE * width),
        "popularity": POPULARITY * has_popularity,
    }
    return {key: chosen[key] for key in recipe.undecided}


def _structure_strength(store: Store, by_edges: Auc, by_attributes: Auc) -> float:
    """Full, unless the held-out edges show that the others are next to random."""
    edges = (store.nonzeros - store.nodes) / 2
    if not edges:
        return STRENGTHS[-1]
    # In a forest, nothing else joins the ends of a held-out edge.
    if by_attributes.tells or edges < 1.1 * np.count_nonzero(store.edge_counts()):
        return 1.0
    return _at_most((by_edges.value + 2 * by_edges.error - RANDOM_AUC) / (SOUND_AUC - RANDOM_AUC))


def _at_most(strength: float) -> float:
    return next((each for each in STRENGTHS if each <= strength), STRENGTHS[-1])


def _reach(
    graph: ShardedGraph, structure: Tensor, check: LinkCheck, sparse: bool
) -> tuple[int, Tensor]:
    """How many passes to diffuse for, and the held-out ends' vectors after them."""
    steps = graph.diffusing(structure[:, :REACH_DIMENSIONS])

    def after(passes: int) -> Tensor:
        return check.ends(graph.settled(next(islice(steps, passes - 1, None))))

    reach, ends = REACHES[0], after(REACHES[0])
    best, gained = check.auc(ends).value, False
    for passes in REACHES[1:] if check.count else ():
        wanted = passes <= (SPARSE_REACH if sparse else USUAL_REACH)
        if not (wanted or gained):
            break
        further = after(passes - reach)
        score, turn = check.auc(further).value, float((ends * further).sum(1).mean())
        gained = score > best + GAINED_AUC
        mixed = turn > MIXED and not sparse
        if not gained and (not wanted or mixed or score < best - SPARED_AUC):
            break
        reach, ends, best = passes, further, max(best, score)
    return reach, ends


def _is_rich(graph: ShardedGraph, attributes: AttributeSketch) -> bool:
    """By the effective number of directions: the variance of unrelated cosines is its inverse."""
    products = graph.gram(attributes.vectors)
    wanted = min(RICH_DIRECTIONS, len(products) / 2)
    return bool(products.trace() ** 2 >= wanted * products.square().sum())


def _affordable(
    check: LinkCheck, linked: Tensor, described: Tensor, most: float, rich: bool
) -> float:
    """The largest strength at which the attributes leave links nearly as clear as at any."""
    scores = {
        strength: check.auc(unit_(torch.cat([linked, strength * described], 1))).value
        for strength in STRENGTHS
        if strength <= _at_most(most)
    }
    least = max(scores.values()) - (TOLERATED_AUC_IF_RICH if rich else TOLERATED_AUC)
    return max(strength for strength, score in scores.items() if score >= least)


def _report(found: dict[str, Auc], count: int, attributes_cohere: bool) -> None:
    if not count:
        return
    scores = " and ".join(f"{auc} by {name}" for name, auc in found.items())
    log.info(f"On {count:,} held-out edges, the AUC is {scores} (50 is chance)")
    if not (attributes_cohere or any(auc.tells for auc in found.values())):
        log.warning(
            "Nothing in this graph predicts its held-out edges or attributes better than chance, "
            "so the run may learn nothing: check that the columns and ids are the right ones"
        )
