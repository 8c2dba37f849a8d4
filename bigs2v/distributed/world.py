"""The ranks of a job and everything that they send to each other.

Without torchrun the world has one rank and no process group, and each exchange returns its input.
"""

from __future__ import annotations

import atexit
import os
import socket
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import cache, reduce
from threading import Event
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from bigs2v.support.background import in_background
from bigs2v.support.errors import StorageError, UserError, explain
from bigs2v.support.ranges import cut, length, within

# A block of a step fits in one message.
MESSAGE_BYTES = 72 << 20
# Up to this size, waiting for a second exchange costs more than sending all to all.
SMALL_BYTES = 128 << 10
HEARTBEAT_SECONDS = 1


@contextmanager
def _contact(problem: str = "lost contact with a rank that stopped or stalled") -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:
        # NCCL gives the cause on its last lines, and torch may add a C++ backtrace.
        cause = " ".join(str(error).partition("Exception raised from")[0].split())
        hint = " (in Docker, pass --shm-size=1g or --ipc=host)" * ("/dev/shm" in cause)
        raise UserError(f"{problem}: {cause}{hint}") from error


def _connect(timeout: timedelta) -> None:
    if os.environ["WORLD_SIZE"] == os.environ.get("LOCAL_WORLD_SIZE"):
        # gloo and NCCL take no password, so on one machine they listen on loopback alone.
        for library in ("GLOO", "NCCL"):
            os.environ.setdefault(f"{library}_SOCKET_IFNAME", socket.if_indextoname(1))
    dist.init_process_group("gloo", timeout=timeout)
    atexit.register(_disconnect)


def _disconnect() -> None:
    if dist.is_initialized():
        dist.destroy_process_group()
    _groups.cache_clear()


@cache
def _groups(_within: object, backend: str, timeout: timedelta) -> list[Any]:
    """Our own, since the default group may be the caller's, with any backend."""
    return [dist.new_group(backend=each, timeout=timeout) for each in (backend, "gloo", "gloo")]


@dataclass(frozen=True)
class World:
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    rank: int = 0
    size: int = 1
    tensors: Any = None
    """The group for what is on the device."""
    # Host-side groups. The prefetch thread has its own, as collectives must come in one order.
    control: Any = None
    routing: Any = None

    @classmethod
    @contextmanager
    def join(cls, device: torch.device, timeout: timedelta) -> Iterator[World]:
        """Join the job that torchrun started, if it did. A rank silent for `timeout` is lost."""
        if not dist.is_initialized() and not {"WORLD_SIZE", "MASTER_ADDR"} <= set(os.environ):
            yield cls(device)
            return
        # A process joins once: under torchrun, a group cannot be destroyed and made again.
        with _contact():
            if not dist.is_initialized():
                _connect(timeout)
            groups = _groups(dist.group.WORLD, "nccl" if device.type == "cuda" else "gloo", timeout)
        try:
            yield cls(device, dist.get_rank(), dist.get_world_size(), *groups)
        except BaseException:
            # Tearing down would wait for ranks that are waiting for this one.
            atexit.unregister(_disconnect)
            raise

    def try_exchanges(self) -> None:
        """NCCL connects at the first use of each kind of exchange, which would be in step 1."""
        if self.distributed:
            ones = torch.ones(self.size, device=self.device)
            with _contact("the ranks cannot exchange tensors"):
                dist.all_to_all_single(torch.empty_like(ones), ones, group=self.tensors)
                dist.broadcast(ones, 0, self.tensors)
                ones.cpu()

    @property
    def distributed(self) -> bool:
        return self.control is not None

    def share(self, count: int) -> slice:
        """This rank's part of `count` rows or columns."""
        return cut(count, self.size)[self.rank]

    def share_of(self, rows: slice) -> slice:
        """This rank's part of a range of rows."""
        part = self.share(length(rows))
        return slice(rows.start + part.start, rows.start + part.stop)

    def on_each[T](self, job: Callable[[], T]) -> list[T]:
        """Run `job` everywhere, for as long as it takes. All ranks get all results, or an error."""
        if not self.distributed:
            return [job()]
        outcome: T | UserError | StorageError
        finished = Event()
        all_finished = in_background(self._keep_in_touch, finished)
        try:
            outcome = job()
        except (UserError, StorageError) as error:
            outcome = error
        except OSError as error:
            outcome = UserError(explain(error))
        finished.set()
        all_finished.result()
        outcomes: list[Any] = [None] * self.size
        with _contact():
            dist.all_gather_object(outcomes, outcome, group=self.control)
        for outcome in outcomes:
            if isinstance(outcome, UserError | StorageError):
                raise outcome
        return outcomes

    def _keep_in_touch(self, finished: Event) -> None:
        """A heartbeat, so that a busy rank never times out and a stalled one always does."""
        busy = torch.ones(1)
        while busy:
            busy.fill_(not finished.wait(HEARTBEAT_SECONDS))
            with _contact():
                dist.all_reduce(busy, group=self.control)

    def on_first[T](self, job: Callable[[], T]) -> T:
        """Run `job` on rank 0 while the others wait. All get its result, which should be small."""
        results: list[Any] = self.on_each(lambda: job() if self.rank == 0 else None)
        return results[0]  # type: ignore[no-any-return]

    def sum_to_share(self, partial: Tensor, sent_as: torch.dtype) -> Tensor:
        """Sum a matrix over the ranks, and keep this rank's share of its rows.

        All-to-all and a local sum beat gloo's reduce-scatter, and always add in rank order.
        """
        if not self.distributed:
            return partial
        shares = [partial[rows] for rows in cut(len(partial), self.size)]
        total = torch.zeros_like(shares[self.rank])
        rounds = 1 + partial.numel() * sent_as.itemsize // MESSAGE_BYTES
        pieces = [share.tensor_split(rounds) for share in shares]
        for own, *outgoing in zip(total.tensor_split(rounds), *pieces, strict=True):
            sizes = [len(piece) for piece in outgoing]
            sent = (torch.cat(outgoing) if rounds > 1 else partial).to(sent_as).contiguous()
            received = sent.new_empty((self.size, *own.shape))
            with _contact():
                dist.all_to_all_single(
                    received.flatten(0, 1), sent, [len(own)] * self.size, sizes, self.tensors
                )
            for piece in received:
                own += piece
        return total

    def gather(self, share: Tensor, count: int) -> Tensor:
        """All `count` rows, from each rank's share of them."""
        if not self.distributed:
            return share
        whole = share.new_empty((count, *share.shape[1:]))
        if whole.nbytes <= MESSAGE_BYTES:
            # Shares may differ by a row, which gloo's all-gather does not allow.
            sizes = [length(rows) for rows in cut(count, self.size)]
            sent = torch.cat([share] * self.size).contiguous()
            with _contact():
                dist.all_to_all_single(whole, sent, sizes, [len(share)] * self.size, self.tensors)
            return whole
        whole[self.share(count)] = share
        with _contact():
            transfers = [
                dist.broadcast(whole[rows], source, self.tensors, async_op=True)
                for source, rows in enumerate(cut(count, self.size))
                if length(rows)
            ]
            for transfer in filter(None, transfers):
                transfer.wait()
        return whole

    def deliver(self, part: Tensor, rows: slice, share: Tensor, count: int) -> None:
        """From each rank's part of some `rows`, fill them in the ranks' shares of all `count`."""
        own = self.share(count)
        target = share[within(own, rows)]
        if not self.distributed:
            target.copy_(part)
            return
        parts = [replace(self, rank=rank).share_of(rows) for rank in range(self.size)]
        received = [length(within(own, each)) for each in parts]
        sent = [length(within(parts[self.rank], each)) for each in cut(count, self.size)]
        with _contact():
            dist.all_to_all_single(
                target, part.to(share).contiguous(), received, sent, self.tensors
            )

    def sum(self, tensor: Tensor) -> Tensor:
        """The sum over ranks. Unlike a ring all-reduce, its bits do not depend on the layout."""
        if not self.distributed or tensor.nbytes > SMALL_BYTES:
            return self.gather(self.sum_to_share(tensor, tensor.dtype), len(tensor))
        return reduce(torch.add, self.gather(tensor[None], self.size))

    def sum_each[K](self, tensors: Mapping[K, Tensor]) -> dict[K, Tensor]:
        """Several sums for the price of one."""
        if not self.distributed:
            return dict(tensors)
        flat = self.sum(torch.cat([tensor.flatten() for tensor in tensors.values()]))
        parts = flat.split([tensor.numel() for tensor in tensors.values()])
        return {key: part.view_as(tensors[key]) for key, part in zip(tensors, parts, strict=True)}

    def exchange(self, parcels: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Send `parcels[r]` to rank r, and return what each rank sent to this one."""
        if not self.distributed:
            return list(parcels)
        sent = torch.from_numpy(np.concatenate(parcels)).contiguous()
        sizes = torch.tensor([len(parcel) for parcel in parcels])
        counts = torch.empty_like(sizes)
        with _contact():
            dist.all_to_all_single(counts, sizes, group=self.routing)
            received = sent.new_empty((int(counts.sum()), *sent.shape[1:]))
            dist.all_to_all_single(
                received, sent, counts.tolist(), sizes.tolist(), group=self.routing
            )
        return [parcel.numpy() for parcel in received.split(counts.tolist())]
