"""The end of a job: finishing the codes, and writing the embeddings and the encoder."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from bigs2v.model.architecture import Architecture
from bigs2v.model.batch import ATTRIBUTES, STRUCTURE
from bigs2v.model.finishing import Anchors, State, finish
from bigs2v.model.inputs import Inputs, StreamedMatrix
from bigs2v.run.embeddings import write_embeddings
from bigs2v.run.encoder import write_encoder
from bigs2v.run.folder import ENCODER, Run
from bigs2v.support.errors import Diverged
from bigs2v.support.files import replacing
from bigs2v.training.settings import Settings


@dataclass(frozen=True)
class Export:
    run: Run
    checkpoint: Path
    settings: Settings
    architecture: Architecture
    precision: torch.dtype

    def write(self, codes: Sequence[Tensor], inputs: Inputs, anchors: Anchors | None) -> None:
        store, device = inputs.store, codes[0].device
        structure = StreamedMatrix(inputs, STRUCTURE, device)
        degrees = torch.from_numpy(store.degrees()).float()
        kept = {"degrees": degrees, "codes": torch.stack(list(codes)).sum(0).to(self.precision)}

        def hop(done: int, vectors: Tensor) -> Tensor:
            kept[f"hop.{done}"] = vectors.to(self.precision, copy=True)
            return structure.times(kept[f"hop.{done}"])

        state: State = {}
        vectors = finish(codes, degrees.to(device), hop, self.settings.recipe, state, anchors).cpu()
        if not vectors.sum().isfinite():
            raise Diverged("the embeddings are not finite")
        kept |= {f"finishing.{name}": tensor for name, tensor in state.items()}
        kept["anchors"] = vectors[: self.settings.recipe.constants.anchor_rows]
        nodes = store.node_table()
        about = {
            "source": self.run.config.source,
            "settings": self.settings.as_dict(),
            "architecture": asdict(self.architecture),
            "columns": store.known_columns(),
            "weight_unit": store.weight_unit,
            "nonzeros": {STRUCTURE: store.nonzeros, ATTRIBUTES: store.attribute_nonzeros},
        }
        # Both are whole before either is in place. The embeddings go last: they mark the end.
        with (
            replacing(self.run.embeddings) as embeddings,
            replacing(self.checkpoint / ENCODER) as encoder,
        ):
            order = np.argsort(store.positions())
            write_embeddings(embeddings, nodes, vectors.numpy(), order, self.run.config.source)
            write_encoder(encoder, kept, nodes, about)
