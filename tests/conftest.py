import pytest


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    """Stores and runs default to folders in the working directory."""
    monkeypatch.chdir(tmp_path)
