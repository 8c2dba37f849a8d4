import pytest

from bigs2v.dataflow import numbering, workspace
from bigs2v.readers.attributes import long_table
from bigs2v.readers.sources import locate
from bigs2v.store.build import ensure_store
from bigs2v.store.reader import Store
from bigs2v.tables import arrow_table
from bigs2v.tables.delimited import pieces
from bigs2v.tables.options import FILE_KEYS, DatasetOptions


@pytest.fixture
def options(tmp_path):
    """Options for dataset=files. A file's key takes its path, or its contents to write."""

    def make(**keys):
        for key in set(FILE_KEYS) & set(keys):
            if isinstance(contents := keys[key], str | bytes):
                keys[key] = tmp_path / (f"{key}.json" if contents[:1] == "{" else f"{key}.csv")
                keys[key].write_bytes(contents.encode() if isinstance(contents, str) else contents)
            keys[key] = str(keys[key])
        return DatasetOptions(**{"name": "files", **keys})

    return make


@pytest.fixture
def small_pieces(monkeypatch):
    """Make a small file cross every border between blocks, tasks, memory and disk."""
    monkeypatch.setattr(pieces, "BLOCK_BYTES", 300)
    monkeypatch.setattr(arrow_table, "CELLS_PER_BLOCK", 400)
    monkeypatch.setattr(numbering, "TEXTS_PER_TASK", 100)
    monkeypatch.setattr(long_table, "ENTRIES_PER_BAND", 50)
    monkeypatch.setattr(workspace, "SPILL_FROM_BYTES", 64)
    monkeypatch.setattr(workspace, "HELD_BYTES", 2000)
    monkeypatch.setattr(workspace, "MOST_PIECES", 5)


@pytest.fixture
def read(options):
    return lambda **keys: locate(options(**keys)).read(workspace.IN_MEMORY)


@pytest.fixture
def build(options, tmp_path):
    return lambda **keys: Store(ensure_store(options(**keys), tmp_path / "stores"))
