"""Graphs with planted communities, which need no download."""

import numpy as np
import scipy.sparse as sp

from bigs2v.dataflow.workspace import IN_MEMORY, Workspace
from bigs2v.readers.graph import (
    EDGES_PER_BLOCK,
    TEST,
    TRAIN,
    VALIDATION,
    EdgeBlock,
    Graph,
    attach,
    row_numbers,
)
from bigs2v.support.errors import UserError
from bigs2v.tables.limits import MAX_NODES

# Part of the fingerprint: raise it when a change here gives another graph.
REVISION = 1


def demo(scale: float, work: Workspace = IN_MEMORY) -> Graph:
    """Like a citation graph: few edges a node, and a bag of words that hints at the class."""
    classes, vocabulary, words_per_node = 8, 800, 24
    random = np.random.default_rng(1)
    nodes = _scaled_nodes(3_000, scale, classes)
    label = random.permutation(nodes) % classes
    activity = random.lognormal(0, 0.7, nodes)
    edges = _planted_edges(work, random, activity, 4 * nodes, [(label, 0.7)])

    words = random.integers(vocabulary, size=(nodes, words_per_node))
    on_topic = random.random(words.shape) < 0.2
    words = np.where(on_topic, words - words % classes + label[:, None], words)
    owners = np.repeat(np.arange(nodes), words_per_node)
    counts = sp.csr_array((np.ones(words.size), (owners, words.ravel())), (nodes, vocabulary))

    graph = attach(Graph("demo", row_numbers(nodes), edges), counts, label, None)
    graph.attribute_names = [f"word{number}" for number in range(vocabulary)]
    return graph


def reddit_like(scale: float, work: Workspace = IN_MEMORY) -> Graph:
    """Reddit's shape: 100 neighbours a node on average, 602 dense attributes and 41 classes."""
    classes, threads_per_class, width = 41, 10, 602
    random = np.random.default_rng(2)
    nodes = _scaled_nodes(232_965, scale, classes)
    popularity = 1 / np.sqrt(np.arange(1, classes + 1))
    label = random.choice(classes, nodes, p=popularity / popularity.sum())
    # Some nodes keep another class's company, so the edges alone do not give the label away.
    company = np.where(random.random(nodes) < 0.04, random.integers(classes, size=nodes), label)
    thread = company * threads_per_class + random.integers(threads_per_class, size=nodes)
    activity = np.minimum(random.lognormal(0, 1.1, nodes), 70)
    # About 6% of the draws repeat a pair, which leaves Reddit's 11.6M edges.
    edges = _planted_edges(work, random, activity, 53 * nodes, [(thread, 0.2), (company, 0.55)])

    attributes = random.standard_normal((nodes, width), np.float32)
    for number, centre in enumerate(random.normal(0, 0.1, (classes, width))):
        attributes[label == number] += centre
    comments, score = activity * random.lognormal(2, [[0.8], [1.5]], (2, nodes))
    attributes[:, 0], attributes[:, 1] = np.ceil(comments), np.floor(score) - 1

    splits = random.choice([TRAIN, VALIDATION, TEST], nodes, p=[0.66, 0.1, 0.24])
    return attach(Graph("reddit_like", row_numbers(nodes), edges), attributes, label, splits)


def _scaled_nodes(usual: int, scale: float, classes: int) -> int:
    nodes = round(usual * scale)
    if not classes <= nodes <= MAX_NODES:
        raise UserError(
            f"dataset.scale={scale:g} gives {nodes:,} nodes; this graph needs "
            f"{classes} to {MAX_NODES:,}"
        )
    return nodes


def _planted_edges(
    work: Workspace,
    random: np.random.Generator,
    activity: np.ndarray,
    count: int,
    groupings: list[tuple[np.ndarray, float]],
) -> list[EdgeBlock]:
    """Each (group of every node, share) keeps that share of the edges inside groups.

    The other edges join any two nodes. Degrees follow `activity`.
    """
    nodes = np.arange(len(activity), dtype=np.int32)
    anywhere = (np.zeros_like(nodes), 1 - sum(share for _, share in groupings))
    blocks = []
    for group, share in [*groupings, anywhere]:
        chance = activity / activity.sum()
        for start in range(0, round(count * share), EDGES_PER_BLOCK):
            ends = 2 * min(EDGES_PER_BLOCK, round(count * share) - start)
            stubs = random.permutation(np.repeat(nodes, random.multinomial(ends, chance)))
            # In group order, neighbouring stubs share a group but for one pair at each border.
            stubs = stubs[np.argsort(group[stubs].astype(np.int16), kind="stable")]
            blocks.append(EdgeBlock(work.spill(stubs[0::2]), work.spill(stubs[1::2])))
    return blocks
