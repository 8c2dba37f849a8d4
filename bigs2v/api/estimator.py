"""BigS2V: train, and the commands that ask a run things, in scikit-learn's manner."""

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal, Self, overload

import numpy as np
import pyarrow as pa
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from bigs2v.answers.inference import Inferred, infer
from bigs2v.answers.neighbours import Search
from bigs2v.answers.prediction import Prediction, predict
from bigs2v.answers.served import Served
from bigs2v.api.graphs import label_table, new_graph, pairs_of, store_for
from bigs2v.api.messages import speaking, warn, warn_about
from bigs2v.api.objects import as_ids, as_vectors
from bigs2v.api.runs import copy_run, open_trained, put_first, saved_parameters
from bigs2v.distributed.hardware import using_threads
from bigs2v.distributed.limits import TURN, rank_threads
from bigs2v.distributed.world import World
from bigs2v.readers.graph import Graph, find
from bigs2v.readers.nodes import node_names
from bigs2v.run.folder import Run
from bigs2v.run.generation import Generation
from bigs2v.run.node_index import NodeIndex
from bigs2v.run.placing import earlier_columns, own_store
from bigs2v.store.reader import Store
from bigs2v.support.configs import built, checked, defaults
from bigs2v.support.errors import Stopped, UserError
from bigs2v.support.files import expanded
from bigs2v.tables.options import DatasetOptions
from bigs2v.training.job import joined, train
from bigs2v.training.settings import Settings

Folder = str | os.PathLike[str]
OPENED = "_generation", "_served"
# Read when first asked for: a model that only answers calls needs none of them.
FITTED = "embeddings_", "ids_", "types_"


class BigS2V(BaseEstimator):
    """Node embeddings of a graph. The parameters are keys of `bigs2v train`; None is its default.

    `topology` may also be a list of hidden widths. `settings` holds any other key, such as
    {"dataset.node_types": ["user", "item"]}. Without `run`, the model lives in a temporary folder
    for as long as this object does, so `save` it. `verbose` prints the command's messages.

    After `fit`, `embeddings_` has a row for each node, `ids_` their ids as text, and `types_`
    their kinds, or None in a graph with one kind.
    """

    def __init__(
        self,
        dimensions: int | None = None,
        *,
        topology: str | Sequence[int] | None = None,
        recipe: str | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        beta: float | None = None,
        gamma: float | None = None,
        seed: int | None = None,
        device: str | None = None,
        precision: str | None = None,
        threads: int | None = None,
        run: Folder | None = None,
        stores: Folder | None = None,
        on_change: str | None = None,
        settings: Mapping[str, Any] | None = None,
        verbose: bool = False,
    ) -> None:
        self.dimensions, self.topology, self.recipe = dimensions, topology, recipe
        self.epochs, self.batch_size, self.learning_rate = epochs, batch_size, learning_rate
        self.beta, self.gamma, self.seed = beta, gamma, seed
        self.device, self.precision, self.threads = device, precision, threads
        self.run, self.stores, self.on_change = run, stores, on_change
        self.settings, self.verbose = settings, verbose

    def fit(self, graph: Any, attributes: Any = None, *, second_attributes: Any = None) -> Self:
        """Train on a path, an adjacency, a table or pairs of ids, a NetworkX graph or PyG's `Data`.

        For kinds and relations, pass `HeteroData`, or a dict with the `nodes` and `relations` of a
        dataset's YAML, in which tables may stand for paths.
        `attributes` is a matrix with a row for each node, a table or file with ids, or for
        NetworkX a list of names of node data.
        """
        scratch = None if self.run else tempfile.TemporaryDirectory(prefix="bigs2v-")
        own = expanded(scratch.name if scratch else self.run or "")
        settings = self._settings(own)
        hardware = settings.device, settings.threads, settings.timeout_minutes
        try:
            with speaking(self.verbose), joined(*hardware) as world:
                if (shared := world.on_first(lambda: own)) != own:
                    settings = self._settings(shared)
                run = _fit(settings, world, graph, attributes, second_attributes)
                if scratch:  # rank 0's goes when its model does
                    world.on_each(lambda: copy_run(Generation(run.path), own, overwrite=False))
        except Stopped as stop:
            raise KeyboardInterrupt(str(stop) if self.run else "") from None
        self._scratch = scratch
        return self._adopt(open_trained(own if scratch else run.path))

    def fit_transform(
        self, graph: Any, attributes: Any = None, *, second_attributes: Any = None
    ) -> np.ndarray:
        """`fit`, and a vector for each node of `ids_`."""
        return self.fit(graph, attributes, second_attributes=second_attributes).embeddings_

    @overload
    def transform(
        self,
        graph: Any = None,
        attributes: Any = None,
        *,
        second_attributes: Any = None,
        again: Sequence[object] = (),
        return_ids: Literal[False] = False,
    ) -> np.ndarray: ...

    @overload
    def transform(
        self,
        graph: Any = None,
        attributes: Any = None,
        *,
        second_attributes: Any = None,
        again: Sequence[object] = (),
        return_ids: Literal[True],
    ) -> tuple[np.ndarray, np.ndarray]: ...

    def transform(
        self,
        graph: Any = None,
        attributes: Any = None,
        *,
        second_attributes: Any = None,
        again: Sequence[object] = (),
        return_ids: bool = False,
    ) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        """Embed new nodes from their edges, attributes or both. Trained nodes keep their vectors.

        A matrix or graph object gives a row for each of its own. Tables and files give the rows
        that `bigs2v infer` would. A node of which nothing is known gets NaN, with a warning.
        `again` lists trained nodes to embed from the given rows, as if they were new.
        """
        check_is_fitted(self)
        _, found = self._embedded(graph, attributes, second_attributes, again=again)
        if found.stored:
            warn(found.describe_stored())
        if found.unknown.any():
            warn(f"NaN vectors: {found.describe_unknown()}")
        return (found.vectors, _texts(node_names(found.nodes))) if return_ids else found.vectors

    def most_similar(
        self,
        id: object = None,
        k: int = 10,
        *,
        type: str | None = None,
        among: str | None = None,
        exclude_edges: bool = False,
        exact: bool = False,
        vectors: Any = None,
        edges: Any = None,
        attributes: Any = None,
        second_attributes: Any = None,
    ) -> Any:
        """The `k` nearest nodes as (id, cosine), best first, as `bigs2v similar` finds them.

        An id or a vector gives one such list, and a list of ids or a matrix of `vectors` one for
        each. New nodes' `edges` and `attributes`, as for `transform`, give a dict of them by id.
        """
        check_is_fitted(self)
        search = Search(self._served, k, among, exclude_edges, exact)
        new = edges, attributes, second_attributes
        if (id is not None) + (vectors is not None) + any(part is not None for part in new) != 1:
            raise UserError("give one of these: an id or ids, vectors=, or edges= and attributes=")
        if vectors is not None:
            rows = as_vectors(vectors)
            lists = search.for_vectors(np.atleast_2d(rows)).lists()
            return lists[0] if rows.ndim == 1 else lists
        if id is not None:
            ids, is_many = as_ids(id)
            lists = search.for_ids(ids, type).lists()
            return lists if is_many else lists[0]
        graph, embedded = self._embedded(*new)
        embedded = embedded.known(warn)
        found = search.for_new(embedded.nodes, embedded.vectors, graph, type)
        return dict(zip(found.names(), found.lists(), strict=True))

    def predict(
        self, labels: Any, *, type: str | None = None, settings: Mapping[str, Any] | None = None
    ) -> Prediction:
        """Every node's classes from some nodes' labels, as `bigs2v predict` finds them.

        `labels` is a dict or a Series from id to class or classes, a table or a file. `settings`
        says how to read those, as in {"dataset.label_column": "genre"}.
        """
        check_is_fitted(self)
        keys = {key.removeprefix("dataset."): value for key, value in (settings or {}).items()}
        options = built(DatasetOptions, checked(DatasetOptions, keys, keys))
        with self._working():
            notes: list[str] = []
            found = predict(self._served, label_table(labels), options, type, notes.append)
        warn_about(notes)
        return found

    def recommend(
        self,
        id: object = None,
        k: int = 10,
        *,
        type: str | None = None,
        among: str | None = None,
        relation: str | None = None,
        direction: str = "out",
        edges: Any = None,
        attributes: Any = None,
        second_attributes: Any = None,
    ) -> Any:
        """A node's `k` likeliest missing links as (id, score), best first: see `bigs2v recommend`.

        A list of ids gives a list of those lists. No id gives a dict of them, for all nodes or for
        all that the new `edges` and `attributes` name, which are given as to `transform`.
        """
        with speaking(self.verbose):
            new, wanted = self._additions(edges, attributes, second_attributes)
            ids, is_many = (None, True) if id is None else as_ids(id)
            ids = wanted.to_pylist() if id is None and wanted is not None else ids
            threads, names, lists = rank_threads(self.threads), [], []
            for found in self._served.links.recommend(
                ids, k, type, among, new, threads, relation, direction
            ):
                own = (
                    found.queries["id"] if type or among or relation else node_names(found.queries)
                )
                names += own.to_pylist()
                lists += found.lists()
        if id is None:
            return dict(zip(names, lists, strict=True))
        return lists if is_many else lists[0]

    def score_pairs(
        self,
        pairs: Any,
        *,
        relation: str | None = None,
        edges: Any = None,
        attributes: Any = None,
        second_attributes: Any = None,
    ) -> np.ndarray:
        """The score that `recommend` would give each (source, target) of a list, table or file."""
        with speaking(self.verbose):
            new, _ = self._additions(edges, attributes, second_attributes)
            relations = self._served.edges.relations
            pairs = pairs_of(pairs, self._generation.config.dataset, relations, relation)
            return self._served.links.score(pairs, new, rank_threads(self.threads))

    def _additions(self, *given: Any) -> tuple[Graph | None, pa.Array | None]:
        check_is_fitted(self)
        if all(each is None for each in given):
            return None, None
        new, wanted = new_graph(self._generation.encoder, self._nodes, *given)
        warn_about(new.notes)
        return new, wanted

    def save(self, folder: Folder, overwrite: bool = False) -> None:
        """Write a run folder, which `load` and the commands take."""
        check_is_fitted(self)
        copy_run(self._generation, expanded(folder), overwrite)

    @classmethod
    def load(cls, folder: Folder) -> Self:
        """Open a finished run, whether `save` or `bigs2v train` wrote it."""
        generation = open_trained(expanded(folder))
        model = cls(run=folder, **saved_parameters(generation))._adopt(generation)
        with model._working():
            model._served.prepare()
        return model

    @cached_property
    def embeddings_(self) -> np.ndarray:
        check_is_fitted(self)
        return self._generation.read()[1]

    @cached_property
    def ids_(self) -> np.ndarray:
        check_is_fitted(self)
        return _texts(self._generation.read_nodes()["id"])

    @cached_property
    def types_(self) -> np.ndarray | None:
        check_is_fitted(self)
        nodes = self._generation.read_nodes()
        return _texts(nodes["type"]) if "type" in nodes.column_names else None

    def __sklearn_is_fitted__(self) -> bool:
        return "_source" in vars(self)

    def __getstate__(self) -> dict[str, Any]:
        if getattr(self, "_scratch", None):
            raise TypeError("this model's weights are in a temporary folder: use its save()")
        state = {key: getattr(self, key) for key in FITTED if self.__sklearn_is_fitted__()}
        state |= super().__getstate__()
        return {key: value for key, value in state.items() if key not in OPENED}

    @cached_property
    def _generation(self) -> Generation:
        """After pickling, the same one is opened again."""
        return open_trained(self._folder, self._source)

    @cached_property
    def _served(self) -> Served:
        return Served(self._generation)

    @property
    def _nodes(self) -> NodeIndex:
        return self._served.nodes

    @contextmanager
    def _working(self) -> Iterator[None]:
        with TURN, speaking(self.verbose), using_threads(rank_threads(self.threads)):
            yield

    def _embedded(self, *given: Any, again: Sequence[object] = ()) -> tuple[Graph, Inferred]:
        with self._working():
            new, wanted = new_graph(self._generation.encoder, self._nodes, *given)
            warn_about(new.notes)
            found = infer(self._served, new, list(map(str, again)), every=wanted is not None)
        if wanted is not None:
            rows = find(wanted, node_names(found.nodes))
            found = Inferred(found.nodes.take(rows), found.vectors[rows])
        return new, found

    def _settings(self, folder: Path) -> Settings:
        keys = self.get_params() | {"run": folder}
        keys["stores"] = expanded(self.stores) if self.stores else folder / "stores"
        if not isinstance(self.topology, str | None):
            keys["topology.hidden"] = keys.pop("topology")
        del keys["verbose"], keys["settings"]
        keys = {**(self.settings or {}), **{k: v for k, v in keys.items() if v is not None}}
        groups = {group: keys.pop(group) for group in ("topology", "recipe") if group in keys}
        usual, values = defaults(), defaults(**groups)
        given = {key: value for key, value in values.items() if value != usual.get(key)}
        return built(Settings, checked(Settings, values | keys, given | groups | keys))

    def _adopt(self, generation: Generation) -> Self:
        for key in (*OPENED, *FITTED):
            self.__dict__.pop(key, None)
        self._folder, self._source = generation.location, generation.source
        self._generation = generation
        return self


def _texts(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    return np.asarray(column.to_numpy(zero_copy_only=False))


def _fit(settings: Settings, world: World, graph: Any, attributes: Any, second: Any) -> Run:
    stores, earlier = expanded(settings.stores), earlier_columns(settings)
    kept = partial(own_store, settings)
    found = world.on_each(
        lambda: store_for(graph, attributes, second, settings.dataset, stores, earlier, kept)
    )
    path, dataset, order = found[0]
    if any(other != path for other, _, _ in found):
        raise UserError("the ranks train one model together, so each must pass the same graph")
    warn_about((store := Store(path)).summary)
    run = train(replace(settings, dataset=dataset), world, store)
    if order is not None:
        world.on_first(lambda: put_first(run, order))
    return run
