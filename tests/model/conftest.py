import pytest
import torch


@pytest.fixture(autouse=True)
def several_threads():
    """The kernels share their rows among threads, and most other tests have one."""
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)
