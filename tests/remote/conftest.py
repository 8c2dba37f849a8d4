import logging
import os
import secrets

import pytest

from tests.remote.server import Server


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    if not os.environ.get("MINIO"):
        pytest.skip("needs an S3 server: `make test-s3`")
    with Server(tmp_path_factory.mktemp("s3")) as running:
        yield running


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("BIGS2V_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(autouse=True)
def own_log(monkeypatch):
    """A command's handler would outlive its test, and write to a closed stream."""
    monkeypatch.setattr(logging.getLogger("bigs2v"), "handlers", [])
    monkeypatch.setattr(logging.getLogger("bigs2v"), "propagate", True)


@pytest.fixture
def s3(server, monkeypatch):
    for name, value in server.variables.items():
        monkeypatch.setenv(name, value)
    return server.new_bucket()


@pytest.fixture(params=["memory", "s3"])
def bucket(request):
    if request.param == "s3":
        return request.getfixturevalue("s3")
    return f"memory://{secrets.token_hex(4)}"
