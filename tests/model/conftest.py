import os

import pytest
import torch

from bigs2v.model.kernels import kernels_for
from tests.devices import needs_gpu


@pytest.fixture(autouse=True)
def several_threads():
    """The kernels share their rows among threads, and most other tests have one."""
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


@pytest.fixture(params=["cpu", "interpreted", pytest.param("cuda", marks=needs_gpu)])
def kernels(request):
    """Each implementation of the kernels. Triton's interpreter runs the GPU's on the CPU."""
    if request.param == "interpreted":
        pytest.importorskip("triton", reason="Triton has no wheel for this platform")
        if os.environ.get("TRITON_INTERPRET") != "1":
            pytest.skip("the kernels run on the GPU")
    return kernels_for(torch.device("cpu" if request.param == "cpu" else "cuda"))


@pytest.fixture
def device(kernels):
    on_gpu = kernels.__name__.endswith("cuda") and os.environ.get("TRITON_INTERPRET") != "1"
    return "cuda" if on_gpu else "cpu"
