"""usage: python benchmarks/als.py TRAIN.csv OUT.parquet FACTORS,PENALTY,ALPHA [NEW_USERS.csv]

implicit's ALS, from a file of (user, item) to the top 20 of all users, or of new ones by its
fold-in. This runs in the peers' environment, so it imports nothing of bigs2v.
"""

import sys

import numpy as np
import pandas as pd
import scipy.sparse as sp
from implicit.als import AlternatingLeastSquares
from threadpoolctl import threadpool_limits

TOP = 20


def matrix_of(edges: pd.DataFrame, items: pd.Index) -> tuple[sp.csr_matrix, pd.Index]:
    rows, users = pd.factorize(edges.user)
    columns = items.get_indexer(edges.item)
    ends = rows[columns >= 0], columns[columns >= 0]
    return sp.csr_matrix((np.ones(len(ends[0]), "f"), ends), (len(users), len(items))), users


if __name__ == "__main__":
    threadpool_limits(1, "blas")  # as implicit asks: it has threads of its own
    train, out, settings, *new = sys.argv[1:]
    edges = pd.read_csv(train, dtype=str)
    items = pd.Index(edges.item.unique())
    matrix, users = matrix_of(edges, items)
    factors, penalty, alpha = map(float, settings.split(","))
    model = AlternatingLeastSquares(int(factors), penalty, alpha, random_state=0)
    model.fit(matrix, show_progress=False)
    if new:
        matrix, users = matrix_of(pd.read_csv(new[0], dtype=str), items)
    best, _ = model.recommend(np.arange(len(users)), matrix, TOP, recalculate_user=bool(new))
    ranks = np.tile(np.arange(1, TOP + 1), len(users))
    found = {"id": users.repeat(TOP), "neighbour": items[best.ravel()], "rank": ranks}
    pd.DataFrame(found).to_parquet(out)
