"""The installed package works outside the checkout, with its configs."""

import shutil
import subprocess
import sys

import pytest

from tests.graphs import CHECKOUT, environment, vectors_of


def run(*arguments, **options):
    result = subprocess.run(list(map(str, arguments)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture
def source(tmp_path):
    source = tmp_path / "source"
    for folder in ("bigs2v", "conf"):
        shutil.copytree(CHECKOUT / folder, source / folder, ignore=shutil.ignore_patterns("__py*"))
    for file in ("pyproject.toml", "README.md"):
        shutil.copy(CHECKOUT / file, source)
    return source


def test_the_demo_runs_from_a_git_url(source, tmp_path):
    """pip builds a wheel from the clone and installs that."""
    git = "git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.org"
    for arguments in (["init"], ["add", "."], ["commit", "-m", "All"]):
        run(*git, *arguments)
    site, elsewhere = tmp_path / "site", tmp_path / "elsewhere"
    pip = sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--no-index"
    run(*pip, "--target", site, f"git+{source.as_uri()}")
    modules = {path.relative_to(source) for path in (source / "bigs2v").rglob("*.py")}
    assert modules <= {path.relative_to(site) for path in site.rglob("*.py")}

    elsewhere.mkdir()
    there = {"cwd": elsewhere, "env": environment(PYTHONPATH=str(site))}
    conf = run(
        sys.executable, "-c", "from bigs2v.support.configs import CONF; print(CONF)", **there
    )
    assert conf.strip() == str(site / "bigs2v/conf")
    run(sys.executable, "-m", "bigs2v.train", "dataset=demo", **there)
    (folder,) = (elsewhere / "runs").iterdir()
    assert vectors_of(folder).shape[1] == 128
