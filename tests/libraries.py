"""What the fork server imports. None of it is ours, so each command still starts from nothing."""

import gc
from importlib import import_module

import numba

LIBRARIES = """
    hydra pandas psutil pyarrow.compute pyarrow.csv pyarrow.parquet pytest scipy.linalg
    scipy.sparse.csgraph sklearn.base torch.distributed.run torch.fx.experimental.symbolic_shapes
"""

for name in LIBRARIES.split():
    import_module(name)
# numba imports most of itself at the first compilation.
numba.njit(lambda: 0)()
# A collection in a fork would copy every page of these objects.
gc.freeze()
