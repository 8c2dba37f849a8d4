import os

import pytest

# As the commands do: test processes share the cores, so idle threads must not spin.
os.environ.setdefault("GOMP_SPINCOUNT", "5000")


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    """Stores and runs default to folders in the working directory."""
    monkeypatch.chdir(tmp_path)
