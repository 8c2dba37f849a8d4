"""The surroundings of a few nodes that are embedded after training: the run's kept tables."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from bigs2v.distributed.world import World
from bigs2v.model.kernels import kernels_for
from bigs2v.model.projection import unit_
from bigs2v.model.recipe.finishing import neighbours_mean
from bigs2v.model.sparse import Csr
from bigs2v.model.terms import merged, normalised, roles, strengthened
from bigs2v.store.relations import TermRows

# How far what is known spreads among nodes that the run has never seen.
ROUNDS = 3


class FreshNodes:
    def __init__(
        self,
        edges: TermRows,
        strengths: np.ndarray | None,
        places: np.ndarray,
        origins: np.ndarray,
        trained: Callable[[str, np.ndarray], Tensor],
    ) -> None:
        """`edges` are their rows of A, in whose columns they are at `places`.

        `origins` has each column's row in the `trained` tables, or -1. A graph with relations has
        `strengths` for its terms.
        """
        self.world, self._places, self._trained = World(), places, trained
        self._origins, self._unseen = origins, origins[places] < 0
        degrees = trained("degrees", origins).numpy()
        before = torch.from_numpy(degrees[places])
        self.sample, self._edges, self._strengths = slice(None), edges, strengths
        edges = edges if strengths is None else strengthened(edges, strengths)
        degrees[places] = 1 + merged(edges).sum(1)
        self.degrees = torch.from_numpy(degrees[places])
        self._growth = (self.degrees / before).sqrt()[:, None]
        self.terms = normalised(edges, places, np.ones(len(places)), degrees)
        self._sparse = Csr.from_scipy(merged(self.terms), self.world.device)

    def roles(self, width: int) -> Tensor | None:
        return None if self._strengths is None else roles(self._edges, self._strengths, width)

    def hop(self, name: str, vectors: Tensor) -> Tensor:
        return self._times(self._trained(name, self._origins), vectors)

    def around(self, name: str, vectors: Tensor, reach: int = 0) -> Tensor:
        table, roots = self._trained(name, self._origins), self.degrees.sqrt()[:, None]
        own = vectors * roots
        if reach:
            # One node's fresh edges hardly move a diffusion, so a trained node keeps its own.
            own[~self._unseen] = (table[self._places] * self._growth)[~self._unseen]
        for _ in range(1 + ROUNDS * bool(reach and self._unseen.any())):
            sent = own.to(table)
            mean = neighbours_mean(self._times(table, sent), sent, self.degrees, vectors)
            own[self._unseen] = (unit_(mean + vectors / roots**2) * roots)[self._unseen]
        return mean

    def _times(self, table: Tensor, own: Tensor) -> Tensor:
        table[self._places] = own.to(table)
        total = torch.zeros(own.shape)
        kernels_for(total.device).spmm(self._sparse, table, total)
        return total
