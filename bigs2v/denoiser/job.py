"""A denoising job, from options to a file."""

import logging
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch

from bigs2v.denoiser.options import DenoiseOptions
from bigs2v.denoiser.selection import select
from bigs2v.denoiser.treatments import (
    CENTRED,
    UNCHANGED,
    Treatment,
    Vectors,
    candidates,
    unchecked_treatment,
)
from bigs2v.denoiser.unseen import NoUnseenLinks, Retrained, held_out_links, listed_links
from bigs2v.readers.graph import row_numbers
from bigs2v.readers.nodes import table_of_nodes
from bigs2v.run.generation import Generation
from bigs2v.run.outputs import Outputs
from bigs2v.run.stores import NO_DATASET, graph_store
from bigs2v.run.vectors.exports import FORMAT_OF, export
from bigs2v.run.vectors.files import read_embeddings, require_a_row_for_each_node
from bigs2v.store.reader import Store
from bigs2v.support.errors import require
from bigs2v.support.files import expanded
from bigs2v.support.progress import progress

log = logging.getLogger(__name__)


@progress("Denoising")
def denoise(options: DenoiseOptions, retrained: Retrained) -> Treatment:
    """Write `options.out`, and return what was done to the vectors."""
    run = Generation(options.run) if options.run else None
    path = run.run.embeddings if run else expanded(str(options.embeddings))
    out = _output(options, run, path)
    log.info(f"Denoising {path}")
    nodes, raw = read_embeddings(run or path)
    vectors, store = Vectors(torch.from_numpy(raw), options.steps, options.seed), None
    if options.residual_embeddings or _has_graph(options):
        store = Store(graph_store(options.dataset, options.stores, run))
    if nodes is None:
        nodes = _nodes_in_order(path, len(raw), store)
    try:
        if options.validation:
            trial, links = vectors, listed_links(options, run, nodes, vectors.known.numpy(), store)
        else:
            residual, links = held_out_links(options, run, store, retrained)
            trial = Vectors(residual, options.steps, options.seed)
    except NoUnseenLinks as reason:
        chosen = unchecked_treatment(options, vectors)
        log.warning(f"No unseen links to choose by: {reason}")
        if chosen == UNCHANGED:
            log.warning(
                "Changing nothing: these vectors do not look like a trained skip-gram's raw ones, "
                "and an unchecked change can harm any others"
            )
        else:
            log.info(f"Using, unchecked: {chosen}")
    else:
        log.info(f"Choosing by {len(links):,} unseen links")
        chosen, scores = select(trial, candidates(options), links)
        for each in dict.fromkeys([UNCHANGED, CENTRED, max(scores, key=scores.__getitem__)]):
            log.info(f"  AUC {scores[each]:.2f}  {each}")
        log.info(f"Chose: {chosen}" + (", as nothing is clearly better" * (chosen == UNCHANGED)))
    _write(out, nodes, vectors.treated(chosen).numpy())
    return chosen


def _has_graph(options: DenoiseOptions) -> bool:
    if options.run:
        return options.retrain or bool(options.validation)
    return bool(options.dataset.paths()) or options.dataset.name != NO_DATASET.name


def _output(options: DenoiseOptions, run: Generation | None, embeddings: Path) -> Path:
    text, suffixes = str(options.out), ", ".join(FORMAT_OF)
    require(Path(text).suffix.lower() in FORMAT_OF, "out", text, f"a file that ends in {suffixes}")
    others = embeddings, options.validation, options.residual_embeddings
    outputs = Outputs(run, options.dataset, *others)
    return outputs.for_vectors(text, FORMAT_OF[Path(text).suffix.lower()])


def _nodes_in_order(path: Path, count: int, store: Store | None) -> pa.Table:
    """For a file without ids: the graph's in the input's order, or else the row numbers."""
    if store is None:
        return table_of_nodes(row_numbers(count))
    require_a_row_for_each_node(path, count, store)
    return store.node_table().take(np.argsort(store.positions()))


def _write(out: Path, nodes: pa.Table, vectors: np.ndarray) -> None:
    column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
    written = export(nodes.append_column("embedding", column), FORMAT_OF[out.suffix.lower()], out)
    log.info(f"Wrote {' and '.join(map(str, written))}")
