import gc
import os
from pathlib import Path

import pytest

# As the commands do: test processes share the cores, so idle threads must not spin.
os.environ.setdefault("GOMP_SPINCOUNT", "5000")
# On tiny graphs a second thread only doubles the work. Tests of threads ask for them.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Without a GPU, Triton's kernels run in its interpreter. It reads this when it is imported.
if not any(Path("/dev").glob("nvidia[0-9]*")):
    os.environ.setdefault("TRITON_INTERPRET", "1")
# No test may ask a cloud's metadata service for credentials.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
# Other processes start in a test's folder, and must find this checkout.
os.environ["PYTHONPATH"] = os.pathsep.join(
    filter(None, [str(Path(__file__).parent.parent), os.environ.get("PYTHONPATH")])
)
# These start first, so that no core is left to finish one alone.
SLOW_FILES = {"test_docs", "test_failures", "test_large_paths", "test_package", "test_ranks"}


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.stem not in SLOW_FILES)


def pytest_collection_finish():
    """Spare each full collection of garbage a walk through all of torch."""
    gc.freeze()


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    """Stores and runs default to folders in the working directory."""
    monkeypatch.chdir(tmp_path)
