"""Two hosts that share no folder train from and to S3, beside the same job on a local disk.

    make bench-s3 ARGS="--scale 0.5"

The hosts are two torchrun agents on this machine, with empty folders of their own for every job.
The server is MinIO, on loopback and on the same cores and disk. A job goes from files to vectors.
"""

import argparse
import os
import shutil
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import numpy as np
import psutil

from benchmarks.harness import store_of, write_files
from bigs2v.support.files import discard, expanded
from tests.remote.hosts import Hosts, same_bits, train_until, train_whole
from tests.remote.server import Server


def keys_for(files: dict[str, Path], inputs: str, place: str) -> list[str]:
    given = (f"dataset.{key}={inputs}/{path.name}" for key, path in files.items())
    return [*given, f"stores={place}/stores"]


def seconds_of(server: Server, *keys: str) -> tuple[float, float, float]:
    """By the clock, and of the hosts' and the server's processors."""

    def now() -> np.ndarray:
        own = psutil.Process(server.process.pid).cpu_times()
        return np.array([time.perf_counter(), sum(os.times()[2:4]), own.user + own.system])

    began = now()
    train_whole(*keys)
    took = now() - began
    for folder in Path().glob("host-*"):
        shutil.rmtree(folder)
    return tuple(took)


def measure(
    server: Server, files: dict[str, Path], more: list[str], repeats: int
) -> tuple[str, list[str]]:
    """Returns the bucket, and the keys of the job in it."""
    bucket, here = server.new_bucket(), str(Path.cwd())
    for path in files.values():
        for file in sorted(path.iterdir()) if path.is_dir() else [path]:
            expanded(f"{bucket}/in/{file.relative_to(path.parent)}").upload(file)
    places = {"local disk": (str(files["edges"].parent), here), "S3": (f"{bucket}/in", bucket)}
    seconds: dict[str, list[tuple]] = {name: [] for name in places}
    # Untimed, as the first job compiles the kernels.
    seconds_of(server, *keys_for(files, *places["local disk"]), *more, f"run={here}/whole")
    for _ in range(repeats):
        for name, (inputs, place) in places.items():
            for folder in ("stores", "whole"):
                discard(expanded(f"{place}/{folder}"))
            keys = [*keys_for(files, inputs, place), *more]
            seconds[name].append(seconds_of(server, *keys, f"run={place}/whole"))
    for name, times in seconds.items():
        clock, hosts, served = np.median(times, 0)
        spread = f"{min(times)[0]:.1f} to {max(times)[0]:.1f}"
        print(
            f"{name:<12}{clock:7.1f} s ({spread}); CPU: hosts {hosts:.1f} s, server {served:.1f} s"
        )
    local, remote = (np.median(times, 0)[0] for times in seconds.values())
    print(f"S3 takes {remote / local:.2f}× the time of local disk", flush=True)
    print(f"the same bits as on local disk: {same_bits('whole', f'{bucket}/whole')}", flush=True)
    return bucket, keys


def break_and_resume(server: Server, bucket: str, keys: list[str]) -> None:
    for name, mishap in {"a kill": Hosts.kill, "an outage": lambda _: server.kill()}.items():
        train_until(mishap, run := f"{bucket}/broken", *keys)
        if server.process.poll() is not None:
            server.start()
        resumed = "Resuming from step" in train_whole(*keys, f"run={run}")
        same = same_bits(run, f"{bucket}/whole")
        print(f"after {name}: resumed {resumed}, the same bits {same}", flush=True)
        discard(expanded(run))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="of the synthetic reddit_like graph")
    parser.add_argument("--edges", type=Path, help="a file or folder of your own instead")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--times-only", action="store_true", help="without the kill and the outage")
    parser.add_argument("keys", nargs="*", help="more keys for bigs2v train")
    given = parser.parse_args()
    files = {"edges": given.edges.absolute()} if given.edges else {}
    with tempfile.TemporaryDirectory(dir=".") as folder, chdir(folder), Server("s3") as server:
        os.environ.update(server.variables, BIGS2V_CACHE=str(Path("cache").absolute()))
        if not files:
            store = store_of(["dataset=reddit_like", f"dataset.scale={given.scale}"], Path("made"))
            written = write_files(store, Path("files").absolute())
            files = dict(zip(("edges", "attributes"), written, strict=True))
        job = measure(server, files, given.keys, given.repeats)
        if not given.times_only:
            break_and_resume(server, *job)


if __name__ == "__main__":
    main()
