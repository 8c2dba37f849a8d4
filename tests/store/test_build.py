"""Stores are found by content, built once, and never left half done."""

import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from bigs2v.dataflow.workspace import IN_MEMORY
from bigs2v.store.build import ensure_store
from bigs2v.store.reader import Store
from bigs2v.support import progress
from bigs2v.support.errors import UserError
from bigs2v.tables.options import DatasetOptions

JOB = """
import logging, sys
from pathlib import Path
from bigs2v.store.build import DatasetOptions, ensure_store
logging.basicConfig(level="INFO", stream=sys.stdout)
{before}
ensure_store(DatasetOptions(name="reddit_like", scale=0.05), Path(sys.argv[1]))
print("imported", *sorted({{"dask", "distributed", "zarr", "torch", "hydra"}} & set(sys.modules)))
"""


def start_job(stores, before=""):
    command = [sys.executable, "-c", JOB.format(before=before), stores]
    return subprocess.Popen(
        command, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )


def output(job):
    return job.communicate(timeout=120)[0].decode()


def folders(stores):
    return [path for path in stores.iterdir() if path.is_dir()]


def test_the_fingerprint_follows_contents_and_options_but_not_the_folder(tmp_path):
    def store(file, **keys):
        return ensure_store(DatasetOptions(name="files", edges=str(file), **keys), tmp_path)

    file = tmp_path / "my edges, é.csv"
    file.write_text("source,target,weight\n1,2,3\n")
    first = store(file)
    assert Store(first).name == "my_edges_é"
    (tmp_path / "moved").mkdir()
    assert store(shutil.copy(file, tmp_path / "moved")) == first
    assert store(file, weight_column="none") != first
    file.write_text("source,target,weight\n1,2,4\n")
    assert store(file) != first


def test_jobs_that_start_together_build_once_and_later_ones_skip_dask(tmp_path):
    outputs = [output(job) for job in [start_job(tmp_path) for _ in range(3)]]
    assert sorted(text.splitlines()[-1] for text in outputs) == [
        "imported",
        "imported",
        "imported dask",
    ]
    assert sum("Building" in text for text in outputs) == 1
    assert [Store(path).nodes for path in folders(tmp_path)] == [11_648]


@pytest.mark.parametrize("next_scale", [0.05, 0.02])
def test_a_killed_build_harms_no_store_and_blocks_nobody(tmp_path, next_scale):
    earlier = ensure_store(DatasetOptions(name="reddit_like", scale=0.01), tmp_path)
    contents = {file: file.read_bytes() for file in earlier.rglob("*") if file.is_file()}
    job = start_job(tmp_path)
    while job.poll() is None and not list(tmp_path.glob(".*.partial/*.zarr/structure")):
        time.sleep(0.002)
    job.kill()
    output(job)
    assert job.returncode == -signal.SIGKILL
    assert list(tmp_path.glob("*.zarr")) == [earlier]
    assert list(tmp_path.glob(".*.partial/*.scratch"))

    path = ensure_store(DatasetOptions(name="reddit_like", scale=next_scale), tmp_path)
    assert set(folders(tmp_path)) == {earlier, path}
    assert all(file.read_bytes() == whole for file, whole in contents.items())


def test_a_build_on_this_machine_opens_no_socket(tmp_path):
    hook = "lambda event, _: event in ('socket.bind', 'socket.connect') and print('SOCKET')"
    text = output(start_job(tmp_path, f"sys.addaudithook({hook})"))
    assert text.endswith("imported dask\n") and "SOCKET" not in text


def test_a_disk_that_refuses_writes_leaves_no_store(tmp_path):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))"
    assert "UserError: cannot write the store" in output(start_job(tmp_path, limit))
    assert not list(tmp_path.glob("*.zarr"))


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_terminal_shows_progress(monkeypatch, capsys, caplog, is_terminal):
    caplog.set_level("INFO", "bigs2v")
    monkeypatch.setattr(progress, "SECONDS_WORTH_A_BAR", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    IN_MEMORY.map(time.sleep, [0, 0.6], "Sorting edges")
    shown = capsys.readouterr().err
    assert ("Sorting edges:  50%" in shown and "1/2" in shown) == is_terminal


def test_stores_must_be_a_folder(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match="`stores` can name another folder"):
        ensure_store(DatasetOptions(), tmp_path / "file")
