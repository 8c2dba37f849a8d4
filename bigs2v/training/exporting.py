"""The end of a job: finishing the codes, and writing the embeddings and the encoder."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from bigs2v.dataflow.texts import text_columns
from bigs2v.distributed.world import World
from bigs2v.model.architecture import Architecture
from bigs2v.model.batch import ATTRIBUTES, STRUCTURE
from bigs2v.model.recipe import Recipe
from bigs2v.model.recipe.finishing import Anchors, State, WholeGraph, finish
from bigs2v.model.recipe.sharded import ShardedGraph
from bigs2v.run.edges import keep_edges
from bigs2v.run.encoder import TABLES, as_bytes, as_table, remove_encoder, write_encoder
from bigs2v.run.folder import ENCODER, Run
from bigs2v.run.pieces import Entry, in_pieces, in_threads, is_finite, write_piece
from bigs2v.run.vectors.embeddings import GROUP_ROWS, write_groups
from bigs2v.store.reader import Store
from bigs2v.support.errors import Diverged
from bigs2v.support.files import replacing
from bigs2v.support.ranges import blocks, length
from bigs2v.training.settings import Settings

# Of the ids, in one piece.
PIECE_NODES = 1 << 20


def finished(
    codes: Sequence[Tensor],
    graph: ShardedGraph,
    recipe: Recipe,
    anchors: Anchors | None,
    export: "Export",
) -> tuple[Tensor, State]:
    """From this rank's share of the codes to its share of the vectors."""
    export.keep("codes", codes[0] + codes[1] if len(codes) > 1 else codes[0])
    export.keep("degrees", graph.degrees)
    state: State = {}
    return finish(codes, WholeGraph(graph, export.keep), recipe, state, anchors), state


@dataclass
class Export:
    """Every rank calls each method, with its share of the nodes."""

    run: Run
    checkpoint: Path
    settings: Settings
    architecture: Architecture
    world: World
    _pieces: list[Entry] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._rows = self.world.share(self.architecture.nodes)
        self.world.on_first(lambda: remove_encoder(self.checkpoint))

    def keep(self, name: str, share: Tensor) -> None:
        """Write a table that new nodes will need. The caller may then free or change it."""
        self._keep(name, list(in_pieces(share, self._rows.start)))

    def write(self, vectors: Tensor, state: State, store: Store) -> None:
        world, rows = self.world, self._rows
        if not all(world.on_each(lambda: is_finite(vectors))):
            raise Diverged("the embeddings are not finite")
        nodes, positions = store.node_table(rows), store.positions(rows)
        anchors = max(0, self.settings.recipe.constants.anchor_rows - rows.start)
        self.keep("anchors", vectors[:anchors].float())
        ids = [
            (
                as_bytes(text_columns(nodes[own])),
                slice(rows.start + own.start, rows.start + own.stop),
            )
            for own in blocks(len(nodes), PIECE_NODES)
        ]
        self._keep("nodes", ids)
        del ids
        groups = _in_input_order(nodes, vectors, positions, store.nodes, world)

        def publish() -> None:
            try:
                if world.rank == 0:
                    self._publish(groups, state, store)
            finally:  # even after a failure, as the other ranks are sending
                deque(groups, maxlen=0)

        world.on_first(lambda: keep_edges(self.run, store))
        world.on_each(publish)

    def _keep(self, name: str, pieces: list[tuple[Tensor, slice]]) -> None:
        def write(piece: tuple[Tensor, slice]) -> Entry:
            return write_piece(self.checkpoint, TABLES, name, *piece)

        for written in self.world.on_each(lambda: in_threads(write, pieces)):
            self._pieces += written

    def _publish(
        self, groups: Iterator[tuple[pa.Table, np.ndarray]], state: State, store: Store
    ) -> None:
        about = {
            "source": self.run.config.source,
            "settings": self.settings.as_dict(),
            "architecture": asdict(self.architecture),
            "columns": store.known_columns(),
            "weight_unit": store.weight_unit,
            "nonzeros": {STRUCTURE: store.nonzeros, ATTRIBUTES: store.attribute_nonzeros},
            "pieces": self._pieces,
        }
        # Both are whole before either is in place. The embeddings go last: they mark the end.
        with (
            replacing(self.run.embeddings) as embeddings,
            replacing(self.checkpoint / ENCODER) as encoder,
        ):
            write_groups(embeddings, groups, self.run.config.source)
            write_encoder(encoder, {f"finishing.{name}": state[name] for name in state}, about)


def _in_input_order(
    nodes: pa.Table, vectors: Tensor, positions: np.ndarray, count: int, world: World
) -> Iterator[tuple[pa.Table, np.ndarray]]:
    """Rank 0 gets each group of the input's rows, from the ranks that have them."""

    def sent(values: np.ndarray) -> list[np.ndarray]:
        return world.exchange([values, *[values[:0]] * (world.size - 1)])

    order = np.argsort(positions)
    positions = positions[order]
    for group in blocks(count, GROUP_ROWS):
        own = slice(*positions.searchsorted([group.start, group.stop]))
        taken = vectors.index_select(0, torch.from_numpy(order[own]).to(vectors.device))
        ids, values = text_columns(nodes.take(order[own])), taken.float().cpu().numpy()
        if world.size == 1:
            yield ids, values
            continue
        places, texts, parts = sent(positions[own]), sent(as_bytes(ids).numpy()), sent(values)
        if world.rank == 0:
            values = np.empty((length(group), vectors.shape[1]), np.float32)
            for place, part in zip(places, parts, strict=True):
                values[place - group.start] = part
            ids = pa.concat_tables(map(as_table, texts))
            yield ids.take(np.argsort(np.concatenate(places))), values
