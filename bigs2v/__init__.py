"""Node embeddings for large attributed graphs."""

from typing import TYPE_CHECKING, Any

from bigs2v.support.errors import StorageError, UserError
from bigs2v.support.version import __version__

if TYPE_CHECKING:
    from bigs2v.api.estimator import BigS2V

__all__ = ["BigS2V", "StorageError", "UserError", "__version__"]


def __getattr__(name: str) -> Any:
    # On demand, so that neither `import bigs2v` nor a command waits for scikit-learn.
    if name != "BigS2V":
        raise AttributeError(f"module 'bigs2v' has no attribute {name!r}")
    from bigs2v.api.estimator import BigS2V

    return BigS2V
