import sys

import pytest

from bigs2v.__main__ import main


@pytest.fixture
def typed(monkeypatch, capsys):
    """Run a command line, and return what it printed and what it logged."""

    def run(line, *words):
        monkeypatch.setattr(sys, "argv", ["bigs2v", *line.split(), *words])
        main()
        return capsys.readouterr()

    return run
