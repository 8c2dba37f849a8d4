"""`on_change=update`: starting from a run's last model, on a graph that has changed since."""

import logging
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from bigs2v.distributed.world import World
from bigs2v.model.architecture import TERMS, Architecture
from bigs2v.model.autoencoder import Autoencoder
from bigs2v.model.batch import ATTRIBUTES, STRUCTURE
from bigs2v.model.calibration import Calibration
from bigs2v.model.recipe.finishing import Anchors
from bigs2v.readers.attributes.schema import schemas_of
from bigs2v.readers.graph import find
from bigs2v.readers.nodes import match
from bigs2v.run.encoder import Encoder
from bigs2v.run.folder import Run
from bigs2v.run.generation import Generation
from bigs2v.store.reader import Store
from bigs2v.store.relations import Relation, terms_of
from bigs2v.support.errors import UserError
from bigs2v.training.settings import Settings

log = logging.getLogger(__name__)

# The share of its nodes, edges or attributes that a graph may lose in an update, unasked.
MOST_LOST = 0.25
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


def check_losses(earlier: Encoder, store: Store) -> None:
    """A cut-off file or a renamed column would spoil the space that others rely on."""
    origins, nodes = _origins(earlier, store), earlier.architecture.nodes
    # Format 1 has only the degrees, which count edges where they have no weights.
    entries = earlier.about.get("nonzeros") or {STRUCTURE: earlier.tensor("degrees").double().sum()}
    now = store.nonzeros if "nonzeros" in earlier.about else store.degrees().sum(dtype=float)
    counts = {
        "nodes": (nodes, (origins[STRUCTURE] >= 0).sum()),
        "edges": ((entries[STRUCTURE] - nodes) / 2, (now - store.nodes) / 2),
        "attributes": (earlier.architecture.attributes, (origins[ATTRIBUTES] >= 0).sum()),
        "attribute values": (entries.get(ATTRIBUTES, 0), store.attribute_nonzeros),
    }
    losses = [
        f"{float(1 - left / had):.0%} of the {float(had):,.0f} {name}"
        for name, (had, left) in counts.items()
        if left < (1 - MOST_LOST) * had
    ]
    schemas = schemas_of(store.known_columns())
    for kind, tables in schemas_of(earlier.about["columns"]).items():
        used = (name for schema in tables for name in schema.columns if schema.uses(name))
        gone = (name for name in used if not any(now.uses(name) for now in schemas.get(kind, [])))
        losses += [f"the attribute column {name!r}" for name in gone]
    if losses:
        raise UserError(
            f"the update would lose {', '.join(losses[:6])}: check the input files, "
            "or pass allow_loss=true if this is meant"
        )


def inherit(model: Autoencoder, run: Run, store: Store, measured: Calibration) -> Calibration:
    """Give the model the earlier weights, by id and by name.

    A new node or attribute starts at zero, and a new relation's gains at one.
    """
    if not (earlier := Encoder.find(run)):
        raise UserError(f"the model that {run.path} updates is gone: pass on_change=restart")
    origins, checkpoint = _origins(earlier, store), earlier.checkpoint
    checkpoint.load(model.weights, origins)
    new = {term: int((rows < 0).sum()) for term, rows in origins.items()}
    log.info(f"Updating, with {new[STRUCTURE]:,} new nodes and {new[ATTRIBUTES]:,} new attributes")
    return measured.keeping(Calibration(checkpoint.constants()), origins[ATTRIBUTES])


def anchors_of(run: Run, store: Store, world: World) -> Anchors | None:
    """From the published model. Where that is lost, from the one before or from the vectors."""
    previous = run.config.previous
    if earlier := Encoder.find(run) or (previous and Encoder.find(run, previous)):
        vectors = earlier.tensor("anchors")
        nodes = earlier.nodes[: len(vectors)]
    elif run.embeddings.exists():
        nodes, stored = Generation(run.path).read()
        vectors = torch.from_numpy(stored)
    else:
        log.warning("No earlier vectors are left, so the new ones are not turned towards them")
        return None
    rows = match(nodes, store.node_table()[world.share(store.nodes)])
    remain = np.flatnonzero(rows >= 0)
    return Anchors(*(t.to(world.device) for t in (torch.from_numpy(rows[remain]), vectors[remain])))


def _origins(earlier: Encoder, store: Store) -> dict[str, np.ndarray]:
    names = store.attribute_names(), earlier.about["columns"]["attribute_names"]
    terms = (_term_names(each) for each in (store.known_columns(), earlier.about["columns"]))
    return {
        TERMS: find(*terms),
        STRUCTURE: match(store.node_table(), earlier.nodes),
        ATTRIBUTES: find(*(pa.array(each, pa.string()) for each in names)),
    }


def _term_names(columns: dict[str, Any]) -> pa.Array:
    relations = [Relation(each["name"], each["directed"]) for each in columns.get("relations", [])]
    names = [f"{term.side} {relations[term.relation].name}" for term in terms_of(relations)]
    return pa.array(names, pa.string())
