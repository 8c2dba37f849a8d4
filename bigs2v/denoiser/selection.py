"""Choosing a treatment by the cosine AUC of links that the embedder did not see."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.stats import sem
from sklearn.metrics import roc_auc_score

from bigs2v.denoiser.treatments import UNCHANGED, Treatment, Vectors
from bigs2v.model.projection import unit_
from bigs2v.support.progress import progress

FEWEST_LINKS, MOST_LINKS = 30, 20_000
# A gain's standard error comes from this many parts of the links.
PARTS = 10
BLOCK_PAIRS = 512


@dataclass(frozen=True)
class Links:
    """Pairs of rows, as two arrays of the same shape (count, 2)."""

    present: np.ndarray
    absent: np.ndarray

    def __len__(self) -> int:
        return len(self.present)

    def cosines(
        self, vectors: Vectors, treatments: Sequence[Treatment]
    ) -> dict[Treatment, np.ndarray]:
        """For each treatment, a row for the links and one for the other pairs."""
        rows, places = np.unique(np.r_[self.present, self.absent], return_inverse=True)
        pairs, found = torch.from_numpy(places).split(BLOCK_PAIRS), {}
        versions = vectors.each_treated(treatments, torch.from_numpy(rows).long())
        with progress("Trying treatments", len(treatments)) as work:
            for treatment, unit in zip(treatments, map(unit_, versions), strict=True):
                products = [(unit[block[:, 0]] * unit[block[:, 1]]).sum(1) for block in pairs]
                found[treatment] = torch.cat(products).view(2, -1).numpy()
                work.advance()
        return found


def auc(cosines: np.ndarray) -> float:
    """In percent."""
    return 100 * float(roc_auc_score(np.repeat([1, 0], cosines.shape[1]), cosines.ravel()))


def select(
    vectors: Vectors, treatments: Iterable[Treatment], links: Links
) -> tuple[Treatment, dict[Treatment, float]]:
    """The best, and the AUC of each. A gain within its standard error changes nothing."""
    thinned = slice(None, None, -(-len(links) // MOST_LINKS))
    links = Links(links.present[thinned], links.absent[thinned])
    cosines = links.cosines(vectors, [UNCHANGED, *treatments])
    scores = {each: auc(found) for each, found in cosines.items()}
    best = max(scores, key=scores.__getitem__)
    gains = [
        auc(cosines[best][:, part::PARTS]) - auc(cosines[UNCHANGED][:, part::PARTS])
        for part in range(PARTS)
    ]
    return best if scores[best] - scores[UNCHANGED] > sem(gains) else UNCHANGED, scores
