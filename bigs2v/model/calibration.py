"""What a run measures of its graph once, and keeps in every checkpoint."""

from dataclasses import dataclass, replace

import numpy as np

from bigs2v.model.batch import STRUCTURE
from bigs2v.model.inputs import Inputs
from bigs2v.model.objective import Objective, Term
from bigs2v.model.recipe import Recipe
from bigs2v.model.scaling import Scaling, fit_scaling


@dataclass(frozen=True)
class Calibration:
    arrays: dict[str, np.ndarray]

    @classmethod
    def measure(cls, inputs: Inputs, tf_idf: bool, holders: np.ndarray | None) -> "Calibration":
        """`inputs` have no scaling yet."""
        store, constants = inputs.store, inputs.constants
        scaling = fit_scaling(store, tf_idf, constants, holders)
        arrays = {f"scaling.{name}": array for name, array in scaling.items()}
        sample = slice(0, min(store.nodes, constants.sample_rows))
        for term in inputs.terms:
            rows = replace(inputs, scaling=scaling, held_out=None).read_term(term, sample)
            values = rows if isinstance(rows, np.ndarray) else rows.data
            squares, count = np.square(values, dtype=np.float64).sum(), np.count_nonzero(values)
            # An empty sample must not give its term an infinite weight.
            totals = squares or 1, max(count, 1) / rows.shape[1]
            arrays[f"row.{term}"] = np.array(totals) / sample.stop
        return cls(arrays)

    @property
    def scaling(self) -> Scaling:
        return self._under("scaling.")

    def row_squares(self, term: str) -> float:
        """The mean of ‖t_i‖² over the term's rows."""
        return float(self.arrays[f"row.{term}"][0])

    def density(self, term: str) -> float:
        """The share of the term's entries that are not zero."""
        return float(self.arrays[f"row.{term}"][1])

    def objective(self, recipe: Recipe, beta: float | None) -> Objective:
        terms = {}
        for term in self._under("row."):
            boost = beta or round(self.density(term) ** -recipe.constants.beta_power, 1)
            weight = 1 / (boost**2 * self.row_squares(term)) if recipe.balanced else 1
            weight *= recipe.structure_weight if term == STRUCTURE else 1
            terms[term] = Term(boost, weight * recipe.strength(term) ** 2)
        return Objective(terms, recipe.gram_columns, recipe.gram_rank)

    def keeping(self, earlier: "Calibration", origins: np.ndarray) -> "Calibration":
        """With the earlier scaling for each attribute that has an origin there."""
        kept = {
            name: np.where(origins >= 0, earlier.arrays[name][origins], array)
            for name, array in self.arrays.items()
            if name.startswith("scaling.") and name in earlier.arrays
        }
        # Without its kinds, the earlier scaling counted the other kind's zeros as values.
        dropped = {"scaling.kind", "scaling.length"} - earlier.arrays.keys()
        return Calibration({k: v for k, v in (self.arrays | kept).items() if k not in dropped})

    def _under(self, prefix: str) -> dict[str, np.ndarray]:
        return {k.removeprefix(prefix): v for k, v in self.arrays.items() if k.startswith(prefix)}
