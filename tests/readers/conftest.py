import pytest

from bigs2v.readers.options import DatasetOptions
from bigs2v.readers.sources import locate
from bigs2v.store.build import ensure_store
from bigs2v.store.reader import Store


@pytest.fixture
def options(tmp_path):
    """Options for dataset=files. A file's key takes its path, or its contents to write."""

    def make(**keys):
        for key in {"path", "edges", "attributes", "labels"} & set(keys):
            if isinstance(contents := keys[key], str | bytes):
                keys[key] = tmp_path / f"{key}.csv"
                keys[key].write_bytes(contents.encode() if isinstance(contents, str) else contents)
            keys[key] = str(keys[key])
        return DatasetOptions(**{"name": "files", **keys})

    return make


@pytest.fixture
def read(options):
    return lambda **keys: locate(options(**keys)).read()


@pytest.fixture
def build(options, tmp_path):
    return lambda **keys: Store(ensure_store(options(**keys), tmp_path / "stores"))
