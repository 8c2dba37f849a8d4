"""What a run measures of its graph once, and keeps in every checkpoint."""

from dataclasses import dataclass

import numpy as np

from bigs2v.model.autoencoder import Objective, Term
from bigs2v.model.inputs import Inputs
from bigs2v.model.recipe import Recipe
from bigs2v.model.scaling import SAMPLE_ROWS, Scaling, fit_scaling
from bigs2v.store.reader import Store


@dataclass(frozen=True)
class Calibration:
    arrays: dict[str, np.ndarray]

    @classmethod
    def measure(cls, store: Store, recipe: Recipe) -> "Calibration":
        scaling = fit_scaling(store, recipe.tf_idf)
        arrays = {f"scaling.{name}": array for name, array in scaling.items()}
        sample = slice(0, min(store.nodes, SAMPLE_ROWS))
        for term, rows in Inputs(store, scaling).read(sample).items():
            values = rows if isinstance(rows, np.ndarray) else rows.data
            totals = np.square(values, dtype=np.float64).sum(), np.count_nonzero(values)
            # An empty sample must not give its term an infinite weight.
            arrays[f"row.{term}"] = np.array(totals if totals[1] else (1.0, 1.0)) / sample.stop
        return cls(arrays)

    @property
    def scaling(self) -> Scaling:
        return self._under("scaling.")

    def row_squares(self, term: str) -> float:
        """The mean of ‖t_i‖² over the term's rows."""
        return float(self.arrays[f"row.{term}"][0])

    def row_nonzeros(self, term: str) -> float:
        return float(self.arrays[f"row.{term}"][1])

    def objective(self, recipe: Recipe, beta: float) -> Objective:
        terms = {
            term: Term(beta, 1 / (beta**2 * self.row_squares(term)) if recipe.balanced else 1)
            for term in self._under("row.")
        }
        return Objective(terms, recipe.gram_columns)

    def _under(self, prefix: str) -> dict[str, np.ndarray]:
        return {k.removeprefix(prefix): v for k, v in self.arrays.items() if k.startswith(prefix)}
