"""Finding links that an embedder did not see, and the vectors to try them on."""

import logging
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
from torch import Tensor

from bigs2v.dataflow.texts import as_texts
from bigs2v.denoiser.options import DenoiseOptions
from bigs2v.denoiser.selection import FEWEST_LINKS, Links
from bigs2v.readers.nodes import match, node_names
from bigs2v.run.generation import Generation
from bigs2v.run.listed_edges import listed_edges
from bigs2v.run.vectors.files import aligned
from bigs2v.store.build import ensure_store
from bigs2v.store.holdout import Holdout
from bigs2v.store.pairs import edges_of, non_edges
from bigs2v.store.reader import Store
from bigs2v.support.errors import UserError
from bigs2v.support.files import expanded
from bigs2v.support.seeds import generator
from bigs2v.tables.options import DatasetOptions

log = logging.getLogger(__name__)

# The embeddings that a run's settings give on another store, for the hold-out of a seed.
Retrained = Callable[[Generation, Store, int], Generation]


class NoUnseenLinks(Exception):
    """The message says why."""


def held_out_links(
    options: DenoiseOptions, run: Generation | None, store: Store | None, retrained: Retrained
) -> tuple[Tensor, Links]:
    """The links that `evaluate` holds out, and the vectors that the embedder gave without them."""
    if run and not options.retrain:
        raise NoUnseenLinks("the run saw every edge, and retrain=false")
    if store is None or not (run or options.residual_embeddings):
        saw = "the embedder may have seen all of the graph" if store else "no graph is given"
        raise NoUnseenLinks(f"{saw}; validation= or residual_embeddings= can supply some")
    try:
        holdout = Holdout.draw(store, options.seed)
    except UserError as error:
        raise NoUnseenLinks(error) from error
    if len(holdout.present) < FEWEST_LINKS:
        raise NoUnseenLinks(f"fewer than {FEWEST_LINKS} edges can be held out")
    path: Generation | Path
    if run:
        log.info("Training again without some edges, to choose by them (retrain=false skips this)")
        path = retrained(run, Store(holdout.residual_store(store.path.parent)), options.seed)
    else:
        path = expanded(str(options.residual_embeddings))
    return aligned(path, store), Links(holdout.present, holdout.absent)


def listed_links(
    options: DenoiseOptions,
    run: Generation | None,
    nodes: pa.Table,
    known: np.ndarray,
    store: Store | None,
) -> Links:
    """The links in `validation` that are not the graph's, between nodes that have a vector."""
    kinds = None
    if "type" in nodes.column_names:
        kinds = as_texts(nodes["type"]).dictionary_encode().indices.to_numpy()
    dataset, path = run.config.dataset if run else options.dataset, str(options.validation)
    if store and store.relations:
        names, edges = store.node_table(), listed_edges(path, "validation", store, dataset)
        pairs = np.c_[edges.sources, edges.targets]
        pairs = pairs[(pairs.max(1) < store.nodes) & (pairs[:, 0] != pairs[:, 1])]
    else:
        with tempfile.TemporaryDirectory() as folder:
            listed = Store(ensure_store(_edges_alone(dataset, path), Path(folder)))
            pairs, names = np.c_[edges_of(listed).coords], listed.node_table()
    links, example = _between(pairs, names, nodes, known), node_names(names)[0]
    seen = sp.csr_array(links.shape, dtype=bool)
    if store:
        seen = _between(np.c_[edges_of(store).coords], store.node_table(), nodes, known)
    present = np.column_stack((links > seen).nonzero())
    if len(present) < FEWEST_LINKS:
        raise UserError(
            f"{options.validation} has {len(present)} links that are new and join nodes with a "
            f"vector, and choosing needs {FEWEST_LINKS}: its ids look like {example}, and the "
            f"vectors' like {node_names(nodes)[0]}"
        )
    rng = generator(options.seed, "validation")
    return Links(present, non_edges(links + seen, kinds, present, rng, known))


def _edges_alone(dataset: DatasetOptions, edges: str) -> DatasetOptions:
    """How to read another edge list in the form of the dataset's."""
    keys = "source_column", "target_column", "node_types", "edges_header", "delimiter", "encoding"
    form = {key: getattr(dataset, key) for key in keys}
    return replace(DatasetOptions(name="files", edges=edges, weight_column="none"), **form)


def _between(pairs: np.ndarray, own: pa.Table, nodes: pa.Table, known: np.ndarray) -> sp.csr_array:
    """Pairs of `own` nodes, between the `known` rows of `nodes` and above the diagonal."""
    pairs = np.sort(match(own, nodes)[pairs])
    pairs = pairs[(pairs[:, 0] >= 0) & known[pairs].all(1)]
    return sp.csr_array((np.ones(len(pairs), bool), pairs.T), (len(nodes), len(nodes)))
