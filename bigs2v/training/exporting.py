"""The end of a job: finishing the codes, and writing the embeddings and the encoder."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from bigs2v.model.architecture import Architecture
from bigs2v.model.batch import ATTRIBUTES, STRUCTURE
from bigs2v.model.recipe import Recipe
from bigs2v.model.recipe.finishing import Anchors, State, WholeGraph, finish
from bigs2v.model.recipe.sharded import ShardedGraph
from bigs2v.run.edges import keep_edges
from bigs2v.run.encoder import write_encoder
from bigs2v.run.folder import ENCODER, Run
from bigs2v.run.vectors.embeddings import write_embeddings
from bigs2v.store.reader import Store
from bigs2v.support.errors import Diverged
from bigs2v.support.files import replacing
from bigs2v.training.settings import Settings


def finished(
    codes: Sequence[Tensor], graph: ShardedGraph, recipe: Recipe, anchors: Anchors | None
) -> tuple[Tensor, dict[str, Tensor]]:
    """From each rank's share of the codes, rank 0 gets the vectors and what new nodes will need."""
    kept = {"codes": graph.collect(torch.stack(list(codes)).sum(0).to(graph.precision))}
    whole = WholeGraph(graph)
    state: State = {}
    vectors = graph.collect(finish(codes, whole, recipe, state, anchors))
    return vectors, kept | whole.tables | {f"finishing.{name}": state[name] for name in state}


@dataclass(frozen=True)
class Export:
    run: Run
    checkpoint: Path
    settings: Settings
    architecture: Architecture

    def write(self, vectors: Tensor, kept: dict[str, Tensor], store: Store) -> None:
        if not vectors.sum().isfinite():
            raise Diverged("the embeddings are not finite")
        kept["degrees"] = torch.from_numpy(store.degrees()).float()
        kept["anchors"] = vectors[: self.settings.recipe.constants.anchor_rows].clone()
        nodes = store.node_table()
        about = {
            "source": self.run.config.source,
            "settings": self.settings.as_dict(),
            "architecture": asdict(self.architecture),
            "columns": store.known_columns(),
            "weight_unit": store.weight_unit,
            "nonzeros": {STRUCTURE: store.nonzeros, ATTRIBUTES: store.attribute_nonzeros},
        }
        keep_edges(self.run, store)
        # Both are whole before either is in place. The embeddings go last: they mark the end.
        with (
            replacing(self.run.embeddings) as embeddings,
            replacing(self.checkpoint / ENCODER) as encoder,
        ):
            order = np.argsort(store.positions())
            write_embeddings(embeddings, nodes, vectors.numpy(), order, self.run.config.source)
            write_encoder(encoder, kept, nodes, about)
