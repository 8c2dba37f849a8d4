"""What this process may use of the machine: a container, Slurm or ulimit may grant only a part."""

import math
import os
import resource
import threading
from collections.abc import Iterator
from pathlib import Path

import psutil

from bigs2v.support.errors import UserError

GIB = 1 << 30
OWN_GROUPS, ALL_GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")

# Thread counts and logging are the process's, so calls that set them take turns.
TURN = threading.RLock()


def local_ranks() -> int:
    return int(os.environ.get("LOCAL_WORLD_SIZE", 1))


def machine_cores() -> int:
    """The cores that this job may use here. Hyper-threads do not speed up matrix products."""
    counts = [psutil.cpu_count(logical=False) or os.cpu_count() or 1]
    if hasattr(os, "sched_getaffinity"):
        counts.append(len(os.sched_getaffinity(0)))
    for group in _control_groups("cpu"):
        words = _words(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if len(words) == 2 and words[0].isdigit():
            counts.append(math.ceil(int(words[0]) / int(words[1])))
    return min(counts)


def rank_threads(wanted: int | None) -> int:
    """An even part of the cores. Under torchrun, OMP_NUM_THREADS=1 is not the user's choice."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    if wanted is None and asked.isdigit() and (int(asked) > 1 or local_ranks() == 1):
        wanted = int(asked)
    return wanted or max(1, machine_cores() // local_ranks())


def free_host_bytes() -> int:
    """For all of this machine's ranks together."""
    free = [int(psutil.virtual_memory().available)]
    for group in _control_groups("memory"):
        for limit in filter(str.isdigit, _words(group, "memory.max", "memory.limit_in_bytes")):
            words = _words(group, "memory.stat")
            usage = dict(zip(words[::2], words[1::2], strict=True))
            free.append(int(limit) - int(usage.get("anon") or usage.get("total_rss") or 0))
    used = psutil.Process().memory_info()
    for kind, name in ((resource.RLIMIT_AS, "vms"), (resource.RLIMIT_DATA, "data")):
        if (cap := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            free.append(local_ranks() * (cap - getattr(used, name, 0)))
    return max(0, min(free))


def require_room(needed: int, free: int, where: str, advice: str) -> None:
    if needed > free:
        raise UserError(
            f"this job needs about {needed / GIB:,.1f} GiB and can have {free / GIB:,.1f} GiB of "
            f"the {where}'s memory: {advice}"
        )


def _control_groups(controller: str) -> Iterator[Path]:
    """Its own and those above, in either version. A container sees its own as the root."""
    for line in OWN_GROUPS.read_text().splitlines() if OWN_GROUPS.exists() else ():
        _, controllers, own = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            path = Path(own.lstrip("/"))
            yield from (ALL_GROUPS / controllers / each for each in (path, *path.parents))


def _words(group: Path, *names: str) -> list[str]:
    files = (group / name for name in names if os.access(group / name, os.R_OK))
    return " ".join(file.read_text() for file in files).split()
