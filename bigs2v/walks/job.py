"""A walk job, from settings to a finished run folder."""

import logging
from dataclasses import replace
from importlib.util import find_spec

import numpy as np

from bigs2v.distributed.hardware import using_threads
from bigs2v.distributed.limits import free_host_bytes, rank_threads, require_room
from bigs2v.run.folder import Run
from bigs2v.run.placing import place
from bigs2v.run.vectors.embeddings import write_embeddings
from bigs2v.store.reader import Store
from bigs2v.support.errors import Diverged, UserError
from bigs2v.support.files import replacing
from bigs2v.support.progress import progress
from bigs2v.walks.corpus import Corpus
from bigs2v.walks.sentences import Adjacency
from bigs2v.walks.settings import WalkSettings
from bigs2v.walks.skipgram import SKIPGRAMS

log = logging.getLogger(__name__)


@progress("Walking")
def walk(settings: WalkSettings, store: Store | None = None) -> Run:
    """Make the run that `settings` describe, of `store` or else of their dataset."""
    if settings.skipgram == "gensim" and not find_spec("gensim"):
        raise UserError("gensim is not installed: pass skipgram=shared, or pip install gensim")
    placement = place(settings, store)
    run, settings, store = placement.run, placement.settings, placement.store
    if placement.is_finished():
        placement.leave_finished()
        return run
    if store.nonzeros == store.nodes:
        raise UserError("the graph has no edges to walk on: bigs2v train can use its attributes")
    # Two tables and the copy that is written; the negatives' lots; the edges as they are sorted.
    needed = store.nodes * (12 * settings.dimensions + 128) + 32 * store.nonzeros
    require_room(needed, free_host_bytes(), "machine", "lower dimensions, or use a larger machine")
    with run.locked():
        config = placement.claim(placement.begins_anew())
        log.info(f"Training {settings.method} in {run.path}")
        ways_out, ways_in = Adjacency.of_store(store)
        corpus = Corpus(ways_out, settings, ways_in)
        asked, settled = settings.result_values(), corpus.settings.result_values()
        if chosen := {key: value for key, value in settled.items() if asked[key] != value}:
            log.info("For this corpus: " + " ".join(f"{key}={chosen[key]}" for key in chosen))
            run.write_config(replace(config, choices=chosen))
        vectors = embed(corpus)
        with replacing(run.embeddings) as draft:
            order = np.argsort(store.positions())
            write_embeddings(draft, store.node_table(), vectors, order, config.source)
        run.prune_generations()
    log.info(f"Wrote {run.embeddings}")
    return run


def embed(corpus: Corpus) -> np.ndarray:
    """A vector for each row."""
    settings, threads = corpus.settings, rank_threads(corpus.settings.threads)
    if settings.method == "nbne" and len(corpus.graph.running_weights):
        log.warning("NBNE takes every neighbour equally often, so it ignores the edges' weights")
    counts = corpus.counts()
    with using_threads(threads):
        vectors = SKIPGRAMS[settings.skipgram](corpus, counts, threads)
    if not np.isfinite(np.einsum("ij,ij->i", vectors, vectors)).all():
        raise Diverged(f"the vectors are no longer finite: lower alpha={settings.alpha}")
    if isolated := np.count_nonzero(counts == 0):
        log.info(f"{isolated:,} node(s) have no edge, and get a vector of zeros")
        vectors[counts == 0] = 0
    return vectors
