"""Putting attributes on a scale that the model can learn from. The store keeps them as given."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch

from bigs2v.distributed.world import World
from bigs2v.model.batch import Rows
from bigs2v.model.constants import Constants
from bigs2v.store.reader import Store
from bigs2v.support.ranges import blocks

CHUNK_ROWS = 1 << 14
ROWS_OF_A_KIND = 256

# Each array has an entry for every attribute.
Scaling = Mapping[str, np.ndarray]


def count_holders(store: Store, world: World) -> np.ndarray:
    """How many nodes have each attribute, where they are sparse."""
    holders, own = np.zeros(store.attributes, np.int64), world.share(store.nodes)
    for rows in blocks(own.stop - own.start, 8 * CHUNK_ROWS):
        read = store.attribute_rows(own.start + rows.start, own.start + rows.stop)
        holders += np.bincount(read.indices, minlength=store.attributes)  # type: ignore[union-attr]
    return world.sum(torch.from_numpy(holders).to(world.device)).cpu().numpy()


def fit_scaling(
    store: Store, tf_idf: bool, constants: Constants, holders: np.ndarray | None = None
) -> dict[str, np.ndarray]:
    """From a sample of the rows, and the `holders`, which are counted here if need be."""
    sample, kinds = _sample(store, min(store.nodes, constants.sample_rows))
    kinds, owners = _kinds(kinds, sample)
    filled = sample.any(1) if isinstance(sample, np.ndarray) else np.diff(sample.indptr) > 0
    described = np.bincount(kinds[filled], minlength=owners.max(initial=0) + 1).clip(1)
    scaling = {"unknown": (sample.sum(0, dtype=np.float64) / described[owners]).astype(np.float32)}
    if isinstance(sample, np.ndarray):
        # Another kind's columns are zeros, which would count as values.
        for kind in np.unique(owners):
            own = sample[:, owners == kind] if owners.any() else sample
            for name, array in _fit_dense(own, constants.heavy_tail).items():
                scaling.setdefault(name, np.zeros(len(owners), array.dtype))[owners == kind] = array
        return scaling | ({"kind": owners} if owners.any() else {})
    numeric = store.numeric_attributes()
    scaling |= _fit_measurements(sample, numeric) if numeric.any() else {}
    if not (tf_idf and store.attributes):
        return scaling
    holders = count_holders(store, World()) if holders is None else holders
    idf = np.log((1 + store.nodes) / (1 + holders)) + 1
    if holders[~numeric].any():  # a measurement counts as much as a typical word or category
        idf[numeric] = np.average(idf[~numeric], weights=holders[~numeric])
    if (types := store.node_types()) and (store.relations or len(types[1]) > 2):
        # Side by side, kinds are sparse. At unit length, an item with only a price would be ±1.
        is_measured = np.bincount(owners, ~numeric) == 0
        scaling["length"] = np.sqrt(np.bincount(owners, idf**2) * is_measured)[owners]
    return scaling | {"idf": idf.astype(np.float32)}


def scale(rows: Rows, scaling: Scaling, limit: float) -> Rows:
    """The scaled rows. `rows` itself may be overwritten. A node without attributes stays zero."""
    if isinstance(rows, np.ndarray):
        kind = scaling.get("kind")
        doubtful = np.flatnonzero(rows[:, -1] == 0)
        blanks: list[Any] = [doubtful[~rows[doubtful].any(1)]]
        if kind is not None:
            blanks = [np.ix_(~rows[:, kind == k].any(1), kind == k) for k in np.unique(kind)]
        _tame(rows, scaling)
        rows -= scaling["mean"]
        rows *= scaling["gain"]
        for blank in blanks:
            rows[blank] = 0
        return np.clip(rows, -limit, limit, out=rows)
    values = rows.data.astype(np.float64)
    if "numeric" in scaling:
        at = np.flatnonzero(scaling["numeric"][rows.indices])
        spread, mean, gain = (scaling[key][rows.indices[at]] for key in ("spread", "mean", "gain"))
        values[at] = np.clip((np.arcsinh(values[at] / spread) - mean) * gain, -limit, limit)
    if "idf" in scaling:
        values *= scaling["idf"][rows.indices]
        owners = np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr))
        lengths = np.sqrt(np.bincount(owners, values**2)).clip(1e-300)[owners]
        if "length" in scaling:
            lengths = np.where(usual := scaling["length"][rows.indices], usual, lengths)
        values /= lengths
    return sp.csr_array((values.astype(np.float32), rows.indices, rows.indptr), rows.shape)


def fill_unknown(rows: sp.csr_array, scaling: Scaling) -> None:
    """Put its column's mean in place of each NaN. A run that saved no means was trained with 0."""
    gaps = np.isnan(rows.data)
    rows.data[gaps] = scaling["unknown"][rows.indices[gaps]] if "unknown" in scaling else 0
    rows.eliminate_zeros()


def _sample(store: Store, count: int) -> tuple[Rows, np.ndarray | None]:
    """The first rows, and their kinds. A kind with few nodes needs later ones too."""
    sample, types = store.attribute_rows(0, count), store.node_types()
    if types is None or len(types[1]) <= 2 or not store.attributes:
        return sample, None if types is None else types[0][:count]
    codes, names = types
    firsts = (np.flatnonzero(codes == kind)[:ROWS_OF_A_KIND] for kind in range(len(names)))
    more = np.sort(np.concatenate([rows[rows >= count] for rows in firsts]))
    parts = [sample, *(store.attribute_rows(row, row + 1) for row in more.tolist())]
    whole = np.vstack(parts) if isinstance(sample, np.ndarray) else sp.vstack(parts, "csr")
    return whole, np.r_[codes[:count], codes[more]]


def _kinds(kinds: np.ndarray | None, sample: Rows) -> tuple[np.ndarray, np.ndarray]:
    """The kind of each row, and of each attribute. All are 0 unless each kind has its own."""
    if kinds is not None:
        held = np.stack([abs(sample[kinds == kind]).sum(0) > 0 for kind in range(kinds.max() + 1)])
        if held.sum(0).max(initial=0) == 1:
            return kinds, held.argmax(0)
    return np.zeros(sample.shape[0], int), np.zeros(sample.shape[1], int)


def _fit_measurements(sample: sp.csr_array, numeric: np.ndarray) -> dict[str, np.ndarray]:
    """For columns such as income among sparse ones, which raw would swamp all the others."""
    spread, mean, gain = np.ones(len(numeric)), np.zeros(len(numeric)), np.ones(len(numeric))
    by_column = sample.tocsc()
    for column in np.flatnonzero(numeric & (np.diff(by_column.indptr) > 0)):
        values = by_column.data[slice(*by_column.indptr[column : column + 2])].astype(np.float64)
        spread[column] = np.median(np.abs(values))
        tamed = np.arcsinh(values / spread[column])
        # Zeros stay zeros. Among ages or years they mean "unknown", so the mean goes there.
        if abs(tamed.mean()) > 2 * tamed.std() > 1e-9:
            mean[column] = tamed.mean()
        gain[column] = np.mean((tamed - mean[column]) ** 2) ** -0.5
    return {"numeric": numeric, "spread": spread, "mean": mean, "gain": gain}


def _fit_dense(sample: np.ndarray, heavy_tail: float) -> dict[str, np.ndarray]:
    # A row of zeros is a node without attributes, unless it is the only other row that there is.
    filled = sample[sample.any(1)]
    sample = filled if (filled != filled[:1]).any() else sample.copy()
    columns = np.sort(sample.T.copy())
    median = columns[:, len(sample) // 2]
    deviations = np.sort(np.abs(columns - median[:, None]))
    # The median of the deviations that are not zero, or a column of mostly one value had none.
    zeros = (deviations == 0).sum(1)
    typical = deviations[np.arange(len(columns)), (zeros + len(sample) - 1) // 2]
    heavy = deviations[:, -1] > heavy_tail * typical
    scaling = {"heavy": heavy, "median": median.copy(), "spread": typical}
    _tame(sample, scaling)
    spread = sample.std(0, dtype=np.float64)
    return scaling | {
        "mean": sample.mean(0, dtype=np.float64).astype(np.float32),
        "gain": (1 / np.where(typical > 0, spread, 1)).astype(np.float32),
    }


def _tame(rows: np.ndarray, scaling: Scaling) -> None:
    """asinh is a logarithm that also takes zero and negative values."""
    heavy = np.flatnonzero(scaling["heavy"])
    rows[:, heavy] = np.arcsinh(
        (rows[:, heavy] - scaling["median"][heavy]) / scaling["spread"][heavy]
    )
