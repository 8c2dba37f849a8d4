import pytest

from tests.run.project import write_graph


@pytest.fixture(autouse=True)
def graph(in_own_folder):
    write_graph()
