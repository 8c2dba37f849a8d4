"""What a run decides for itself, by its held-out edges and attributes. It never sees labels.

Each held-out edge is compared with pairs of the same nodes in another order, so that degrees,
which would predict much and hide the rest, predict nothing.
"""

import logging
from dataclasses import dataclass
from itertools import islice

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from bigs2v.model.batch import ATTRIBUTES
from bigs2v.model.projection import unit_
from bigs2v.model.recipe import Recipe
from bigs2v.model.recipe.sharded import ShardedGraph
from bigs2v.model.recipe.sketch import AttributeSketch, Sketch
from bigs2v.store.reader import Store
from bigs2v.support.seeds import generator

log = logging.getLogger(__name__)

# What fails its check still counts this much: enough for a classifier, and too little to harm.
STRENGTHS = 1.0, 0.7, 0.5, 0.35, 0.25, 0.15
# Attributes that predict only each other may still hold the classes.
UNLINKED_STRENGTH = 0.35
# The AUC that attributes may cost. Those of few directions blur every cosine, and a classifier
# finds them at any strength. Richer ones need their share of the dimensions.
TOLERATED_AUC, TOLERATED_AUC_IF_RICH, RICH_DIRECTIONS = 0.007, 0.05, 12
# Attributes of so few directions, as a share of the dimensions, get dimensions of their own.
PLAIN_SHARE = 1 / 12
# Classes stay clear for longer than single links do, so the diffusion goes on while it costs less
# than that AUC: to the usual reach, or in a sparse graph to the last. A gain always counts.
REACHES, USUAL_REACH, REACH_WITH_ATTRIBUTES, SPARSE_DEGREE = (4, 8, 12, 24, 48), 12, 8, 8
GAINED_AUC, SPARED_AUC = 0.003, 0.03
# The walk has mixed once more passes turn the vectors no further than this cosine.
MIXED = 0.99
REACH_DIMENSIONS = 32
# Without attributes and with full ones: they give the close neighbourhood more to say.
NEAR_WEIGHTS = 0.25, 0.6
POPULARITY, FEWEST_DIMENSIONS_FOR_POPULARITY = 1.5, 8


@dataclass(frozen=True)
class Auc:
    value: float
    positives: int

    @classmethod
    def of(cls, positive: Tensor, negative: Tensor) -> "Auc":
        if not (len(positive) and len(negative)):
            return cls(0.5, 0)
        # Scores that differ by rounding alone must tie.
        positive, negative = positive.round(decimals=4), negative.round(decimals=4).sort().values
        below = sum(torch.searchsorted(negative, positive, right=right) for right in (False, True))
        return cls(float(below.double().mean()) / 2 / len(negative), len(positive))  # type: ignore[union-attr]

    @property
    def error(self) -> float:
        """The standard error where the scores say nothing."""
        return 0.35 / self.positives**0.5 if self.positives else np.inf

    @property
    def tells(self) -> bool:
        """Linked nodes may also be unlike each other."""
        return abs(self.value - 0.5) > max(0.02, 3 * self.error)

    def __str__(self) -> str:
        return f"{100 * self.value:.1f}"


class LinkCheck:
    def __init__(self, graph: ShardedGraph, seed: int) -> None:
        assert graph.inputs.held_out
        pairs, device = graph.inputs.held_out.pairs, graph.world.device
        self.graph, self.count = graph, len(pairs)
        self._rows = torch.from_numpy(pairs.T.flatten()).to(device)
        rng = generator(seed, "matched pairs")
        self._orders = [torch.from_numpy(rng.permutation(len(pairs))).to(device) for _ in range(3)]

    def ends(self, share: Tensor) -> Tensor:
        """The vectors of the first ends, and then of the second."""
        return self.graph.take(share, self._rows)

    def auc(self, vectors: Tensor, others: Tensor | None = None) -> Auc:
        """Of the product of one end's `vectors` and the other end's `others`."""
        first, second = vectors.tensor_split(2)
        if others is not None:
            ends = others.tensor_split(2)
            first, second = torch.cat([first, ends[0]], 1), torch.cat([ends[1], second], 1)
        negative = torch.cat([(first * second[order]).sum(1) for order in self._orders])
        return Auc.of((first * second).sum(1), negative)


def choose(sketch: Sketch, recipe: Recipe, seed: int) -> dict[str, float]:
    """A value for each key that the recipe leaves open."""
    graph, attributes, width = sketch.graph, sketch.attributes, sketch.structure.shape[1]
    check = LinkCheck(graph, seed)
    reach, far = _reach(graph, sketch.structure, check)
    linked = unit_(torch.cat([check.ends(sketch.structure), far], 1))
    found = {"the edges": check.auc(linked)}
    chosen = {
        "structure_strength": 1.0,
        "attributes_strength": 0.0,
        "reach": reach,
        "plain_attributes": 0,
        "popularity": POPULARITY * (width >= FEWEST_DIMENSIONS_FOR_POPULARITY),
    }
    coherent = False
    if attributes and attributes.coverage:
        own = check.ends(attributes.vectors)
        near = unit_(check.ends(graph.times(attributes.vectors * graph.roots)))
        found["the attributes"] = check.auc(own, near)
        hidden = _hidden_attributes(graph, attributes, seed)
        coherent = hidden.tells and hidden.value > 0.5
        chosen["structure_strength"] = _structure_strength(graph.inputs.store, *found.values())
        strength = 1.0
        if check.count and chosen["structure_strength"] == 1:
            most = 1 if found["the attributes"].tells else UNLINKED_STRENGTH * coherent
            most = _at_most(min(most, (2 * attributes.coverage) ** 0.5))
            products = graph.gram(attributes.vectors)
            rich = (
                products.trace() ** 2 >= min(RICH_DIRECTIONS, width / 2) * products.square().sum()
            )
            tolerated = TOLERATED_AUC_IF_RICH if rich else TOLERATED_AUC
            strength = _affordable(check, linked, (own, near), most, tolerated)
        chosen["attributes_strength"] = strength
        if strength >= 0.7:  # attributes already say what only a long way through the edges would
            chosen["reach"] = min(reach, REACH_WITH_ATTRIBUTES)
        if attributes.rank <= PLAIN_SHARE * width:
            chosen["plain_attributes"] = attributes.rank
    chosen["near_weight"] = round(
        float(np.interp(chosen["attributes_strength"], (0, 1), NEAR_WEIGHTS)), 2
    )
    _report(found, check.count, coherent)
    return {key: chosen[key] for key in recipe.undecided}


def _structure_strength(store: Store, by_edges: Auc, by_attributes: Auc) -> float:
    """Full, unless the held-out edges show that the others are next to random."""
    edges = (store.nonzeros - store.nodes) / 2
    if not edges:
        return STRENGTHS[-1]
    # In a forest, nothing else joins the ends of a held-out edge.
    if by_attributes.tells or edges < 1.1 * np.count_nonzero(store.edge_counts()):
        return 1.0
    return _at_most((by_edges.value + 2 * by_edges.error - 0.56) / 0.1)


def _at_most(strength: float) -> float:
    return next((each for each in STRENGTHS if each <= strength), STRENGTHS[-1])


def _reach(graph: ShardedGraph, structure: Tensor, check: LinkCheck) -> tuple[int, Tensor]:
    """How many passes to diffuse for, and the held-out ends' vectors after them."""
    steps = graph.diffusing(structure[:, :REACH_DIMENSIONS])

    def after(passes: int) -> Tensor:
        return check.ends(graph.settled(next(islice(steps, passes - 1, None))))

    reach, ends = REACHES[0], after(REACHES[0])
    best, gained = check.auc(ends).value, False
    for passes in REACHES[1:] if check.count else ():
        wanted = passes <= USUAL_REACH or graph.mean_degree < SPARSE_DEGREE
        if not (wanted or gained):
            break
        further = after(passes - reach)
        score, turn = check.auc(further).value, float((ends * further).sum(1).mean())
        gained = score > best + GAINED_AUC
        if not gained and (not wanted or turn > MIXED or score < best - SPARED_AUC):
            break
        reach, ends, best = passes, further, max(best, score)
    return reach, ends


def _affordable(
    check: LinkCheck,
    linked: Tensor,
    described: tuple[Tensor, Tensor],
    most: float,
    tolerated: float,
) -> float:
    """The largest strength at which the attributes leave links nearly as clear as at any."""
    scores = {
        strength: check.auc(unit_(torch.cat([linked, *(strength * x for x in described)], 1))).value
        for strength in STRENGTHS
        if strength <= most
    }
    return max(key for key in scores if scores[key] >= max(scores.values()) - tolerated)


def _hidden_attributes(graph: ShardedGraph, sketch: AttributeSketch, seed: int) -> Auc:
    """Whether half of a node's attributes point to its other half, in rows that no fit saw."""
    rows = graph.inputs.read_term(ATTRIBUTES, slice(0, sketch.unseen_rows))
    first = generator(seed, "hidden attributes").random(rows.shape[1]) < 0.5
    directions, halves = sketch.unseen_axes.cpu().numpy(), []
    for columns in (first, ~first):
        halves.append(torch.from_numpy(sp.csr_array(rows[:, columns]) @ directions[columns]))
    both = halves[0].any(1) & halves[1].any(1)
    shown, hidden = (unit_(half[both] - half[both].mean(0)) for half in halves)
    return Auc.of((shown * hidden).sum(1), (shown * hidden.roll(1, 0)).sum(1))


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
