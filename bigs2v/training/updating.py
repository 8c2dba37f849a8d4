"""`on_change=update`: starting from a run's last model, on a graph that has changed since."""

import logging

import numpy as np
import pyarrow as pa
import torch

from bigs2v.model.architecture import Architecture
from bigs2v.model.autoencoder import Autoencoder
from bigs2v.model.batch import ATTRIBUTES, STRUCTURE
from bigs2v.model.calibration import Calibration
from bigs2v.model.finishing import Anchors
from bigs2v.readers.graph import find
from bigs2v.readers.nodes import match
from bigs2v.run.checkpoints import Checkpoint
from bigs2v.run.encoder import Encoder
from bigs2v.store.reader import Store
from bigs2v.support.errors import UserError
from bigs2v.training.settings import Settings

log = logging.getLogger(__name__)

# These decide what the weights mean.
FIXED_RECIPE_KEYS = "attribute_route", "tf_idf", "warm_start"


def check_updatable(
    earlier: Encoder, settings: Settings, architecture: Architecture, store: Store
) -> None:
    before = earlier.architecture
    differences = {
        "its layers have other widths": before.widths != architecture.widths,
        "only one of the two graphs has attributes": (before.attributes > 0)
        != (store.attributes > 0),
        "only one has dense attributes": before.dense_attributes != architecture.dense_attributes,
        "the two graphs have no node in common": (_origins(earlier, store)[STRUCTURE] < 0).all(),
    } | {
        f"recipe.{key} differs": getattr(earlier.recipe, key) != getattr(settings.recipe, key)
        for key in FIXED_RECIPE_KEYS
    }
    for difference, holds in differences.items():
        if holds:
            raise UserError(
                f"the earlier model cannot be updated, since {difference}: "
                "pass another run=, or on_change=restart to replace it"
            )


def inherit(
    model: Autoencoder, earlier: Encoder, store: Store, measured: Calibration
) -> Calibration:
    """Give the model the earlier weights, by id and by name. Whatever is new starts at zero."""
    origins, checkpoint = _origins(earlier, store), Checkpoint(earlier.folder)
    checkpoint.load(model.weights, origins)
    new = {term: int((rows < 0).sum()) for term, rows in origins.items()}
    log.info(f"Updating, with {new[STRUCTURE]:,} new nodes and {new[ATTRIBUTES]:,} new attributes")
    return measured.keeping(Calibration(checkpoint.constants()), origins[ATTRIBUTES])


def anchors_of(earlier: Encoder, store: Store, device: torch.device) -> Anchors:
    vectors = earlier.tensor("anchors")
    rows = match(earlier.nodes[: len(vectors)], store.node_table())
    remain = np.flatnonzero(rows >= 0)
    return Anchors(torch.from_numpy(rows[remain]).to(device), vectors[remain].to(device))


def _origins(earlier: Encoder, store: Store) -> dict[str, np.ndarray]:
    names = store.attribute_names(), earlier.about["columns"]["attribute_names"]
    return {
        STRUCTURE: match(store.node_table(), earlier.nodes),
        ATTRIBUTES: find(*(pa.array(each, pa.string()) for each in names)),
    }
