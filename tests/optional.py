"""Marks for tests of libraries that `make setup` cannot install."""

from importlib.util import find_spec

import pytest

HAS_GENSIM = bool(find_spec("gensim"))
needs_gensim = pytest.mark.skipif(not HAS_GENSIM, reason="gensim has no build for this Python")
