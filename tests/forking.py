"""Commands in processes of their own, forked from a server that has imported the libraries.

A new interpreter spends seconds on torch and numba before it reaches any of our code.
"""

import multiprocessing
import os
import runpy
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

_SERVER = multiprocessing.get_context("forkserver")
_SERVER.set_forkserver_preload(["tests.libraries"])


def run_forked(module, arguments, ranks, variables, timeout):
    """As `python -m module`, or `torchrun -m module` with `ranks`."""
    if ranks:
        launcher = f"--standalone --nproc_per_node={ranks} --start-method=fork --run-path".split()
        module, arguments = "torch.distributed.run", [*launcher, __file__, module, *arguments]
    with tempfile.TemporaryDirectory() as folder:
        outputs = [Path(folder, name) for name in ("stdout", "stderr")]
        job = _SERVER.Process(target=_start, args=(module, arguments, variables, outputs))
        job.start()
        try:
            job.join(timeout)
            assert job.exitcode is not None, f"{module} {arguments} took over {timeout} s"
        finally:
            if job.exitcode is None:
                kill_with_children(job.pid)
        said = (output.read_text("utf-8") for output in outputs)
        return subprocess.CompletedProcess([module, *arguments], job.exitcode, *said)


def kill_with_children(pid):
    parent = psutil.Process(pid)
    for process in (*parent.children(recursive=True), parent):
        with suppress(psutil.NoSuchProcess):
            process.kill()


def _start(module, arguments, variables, outputs):
    os.environ.clear()
    os.environ.update(variables)
    for descriptor, output in enumerate(outputs, 1):
        with output.open("ab") as file:
            os.dup2(file.fileno(), descriptor)
    _run_as_main(module, *arguments)


def _run_as_main(module, *arguments):
    sys.argv = [module, *arguments]
    sys.path.insert(0, str(Path.cwd()))  # as `python -m` does
    runpy.run_module(module, run_name="__main__", alter_sys=True)


if __name__ == "__main__":  # a rank, which must not keep the launcher's handler
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    _run_as_main(*sys.argv[1:])
