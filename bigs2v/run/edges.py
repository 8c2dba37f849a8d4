"""The edges that a generation was trained on, kept with it so that it answers without its store."""

import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from bigs2v.run.folder import Run
from bigs2v.run.generation import Generation
from bigs2v.run.kept import Arrays, Blocks, keep, kept, kept_file
from bigs2v.run.node_index import NodeIndex, index_arrays
from bigs2v.run.stores import find_store
from bigs2v.store.reader import Store
from bigs2v.store.relations import Relation
from bigs2v.support.errors import UserError
from bigs2v.support.files import expanded

EDGES = "edges"


class Edges:
    """The rows of M, which has self loops, in the order of the store and of the model's weights."""

    def __init__(self, arrays: Arrays, run: Path) -> None:
        self.nodes = NodeIndex(arrays, run)
        self.indptr, self.indices = arrays["indptr"], arrays["indices"]
        self.positions = arrays["positions"]
        """Each row's place in the input's order."""
        self._values = arrays.get("values")
        self.relations: list[Relation] = []
        self.term_rows = self.indptr, self.indices, arrays.get("terms/terms")
        """As in `TermRows`. A plain graph has the rows of M, and None for their terms."""
        if "relations" in arrays:
            self.relations = [
                Relation(**each) for each in json.loads(arrays["relations"].tobytes())
            ]
            self.term_rows = (
                arrays["terms/indptr"],
                arrays["terms/neighbours"],
                arrays["terms/terms"],
            )

    def matrix(self) -> sp.csr_array:
        if (values := self._values) is None:
            degrees = np.diff(self.indptr)
            scales = degrees.astype(np.float32) ** -0.5
            values = scales.repeat(degrees) * scales[self.indices]
        # An int64 indptr would make SciPy widen the indices too.
        indptr = self.indptr.astype(np.int32) if len(values) < 2**31 else self.indptr
        return sp.csr_array((values, self.indices, indptr), (len(self.nodes),) * 2)

    def pairs_from(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each entry in these rows, its place in `rows` and its column."""
        firsts = self.indptr[rows]
        counts = self.indptr[rows + 1] - firsts
        owners = np.arange(len(rows)).repeat(counts)
        shifts = firsts - (counts.cumsum() - counts)
        return owners, self.indices[np.arange(len(owners)) + shifts[owners]]


def keep_edges(run: Run, store: Store) -> None:
    """For the generation that the run is about to publish."""
    keep(kept_file(run.kept(run.config.source).path, EDGES), _arrays(store))


def edges_of(generation: Generation) -> Edges:
    """A run that has not kept them needs its store once."""

    def from_store() -> Arrays:
        stores = expanded(generation.config.settings["stores"])
        try:
            arrays = _arrays(Store(find_store(generation.location, generation.config, stores)))
            return {
                name: np.concatenate([*own.parts]) if isinstance(own, Blocks) else own
                for name, own in arrays.items()
            }
        except (UserError, OSError) as error:
            raise UserError(
                f"{generation.run.path} has not kept its edges, and needs its store for them: run "
                f"this once where {generation.config.store.path} is, and copy the run again "
                f"({error})"
            ) from error

    return Edges(kept(generation, EDGES, from_store), generation.run.path)


def _arrays(store: Store) -> dict[str, np.ndarray | Blocks]:
    """Those that grow with the edges go from the store's chunks to the file."""
    names = {"indptr": "structure/indptr", "indices": "structure/indices", "positions": "positions"}
    arrays = index_arrays(store.node_table())
    if store.weight_unit is not None:
        names["values"] = "structure/data"
    if store.relations:
        names |= {name: name for name in ("terms/indptr", "terms/neighbours", "terms/terms")}
        listed = json.dumps([*map(asdict, store.relations)]).encode()
        arrays["relations"] = np.frombuffer(listed, np.uint8)
    return {name: Blocks(*store.streamed(stored)) for name, stored in names.items()} | arrays
