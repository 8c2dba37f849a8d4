"""What the commands share: their flags, a job for each point of a sweep, and one-line errors."""

import argparse
import atexit
import gc
import io
import logging
import os
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from functools import partial
from typing import NoReturn

from omegaconf import OmegaConf

from bigs2v.cli.common.composing import Composer
from bigs2v.distributed.signals import Terminated, terminable
from bigs2v.support.allocator import tune_heap
from bigs2v.support.configs import built
from bigs2v.support.errors import Stopped, StorageError, UserError, explain, naming_lack_of_memory
from bigs2v.support.terminal import (
    PrintableStream,
    printable,
    printable_record,
    without_credentials,
)
from bigs2v.support.version import __version__

log = logging.getLogger("bigs2v")

STOPPED_STATUS = 75  # EX_TEMPFAIL: try again
SECONDS_FOR_RANK_0_TO_SPEAK = 5
FLAGS = """
  --config-dir DIR     your own configs, such as DIR/dataset/NAME.yaml for dataset=NAME
  --config-name NAME   take keys from DIR/NAME.yaml
  --cfg job            print the settings, and do nothing"""


class _Flags(argparse.ArgumentParser):
    def __init__(self) -> None:
        super().__init__(add_help=False, allow_abbrev=False)
        self.add_argument("words", nargs="*")
        self.add_argument("--multirun", "-m", action="store_true")
        self.add_argument("--config-dir", "-cd")
        self.add_argument("--config-name", "-cn")
        self.add_argument("--cfg", "-c", choices=["job"])
        self.add_argument("--resolve", action="store_true")  # Hydra's; --cfg always resolves
        self.add_argument("--version", action="version", version=f"bigs2v {__version__}")

    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}: see --help")


def command[T](execute: Callable[[T], None], schema: type[T], usage: str) -> Callable[..., None]:
    """A command's `main`, which takes its words, by default from the command line."""
    return partial(_main, execute, schema, usage)


def _skip_last_collection() -> None:
    if "triton" not in sys.modules:  # it would report its own objects as leaks
        gc.freeze()


@terminable()
def _main[T](
    execute: Callable[[T], None],
    schema: type[T],
    usage: str,
    arguments: Sequence[str] | None = None,
) -> None:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    if {"-h", "--help"} & set(arguments):
        print(usage.strip(), FLAGS, sep="\n")
        return
    # Huge pages spare torch a page fault for every 4 KiB of each large temporary.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    # By default idle OpenMP threads spin for so long that they starve prefetching and other jobs.
    os.environ.setdefault("GOMP_SPINCOUNT", "5000")
    # Looking for cycles among the libraries' objects would take a third of a small job's time.
    gc.set_threshold(500_000)
    atexit.register(_skip_last_collection)
    tune_heap()
    _log_to_stderr()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # as stderr, for an ASCII locale
    try:
        flags = _Flags().parse_intermixed_args(arguments)
        composer = Composer(schema, flags.config_dir, flags.config_name)
        jobs = composer.jobs(flags.words, flags.multirun)
        if flags.cfg:
            shown = (OmegaConf.masked_copy(job, list(composer.types)) for _, job in jobs)
            print(without_credentials("---\n".join(map(OmegaConf.to_yaml, shown))), end="")
            return
        # A bad value stops a sweep before its first job.
        checked = [(swept, built(schema, config)) for swept, config in jobs]
        for number, (swept, settings) in enumerate(checked, 1):
            if swept:
                log.info(f"Job {number} of {len(jobs)}: {swept}")
            with naming_lack_of_memory(), redirect_stdout(PrintableStream(sys.stdout)):
                execute(settings)
    except (Stopped, Terminated) as stop:
        _leave(str(stop), STOPPED_STATUS)
    except (UserError, StorageError) as error:
        _leave(f"error: {error}", 1)
    except OSError as error:
        _leave(f"error: {explain(error)}", 1)
    except KeyboardInterrupt:
        _leave("interrupted", 130)


def load[T](schema: type[T], words: Sequence[str] = ()) -> T:
    """The settings that one job's key=value words give."""
    return built(schema, Composer(schema).jobs(words)[0][1])


def _rank() -> int:
    return int(os.environ.get("RANK", 0))


def _log_to_stderr() -> None:
    log.handlers = [logging.StreamHandler()]
    log.handlers[0].addFilter(printable_record)
    log.setLevel(logging.INFO if _rank() == 0 else logging.ERROR)
    log.propagate = False


def _leave(message: str, status: int) -> NoReturn:
    if _rank():
        # Where all ranks have this message, rank 0 prints it and torchrun ends the others.
        time.sleep(SECONDS_FOR_RANK_0_TO_SPEAK)
        message = f"rank {_rank()}: {message}"
    print(
        without_credentials(printable(" ".join(message.splitlines()))), file=sys.stderr, flush=True
    )
    if "RANK" in os.environ:
        # A normal exit would wait for transfers to ranks that are gone.
        os._exit(status)
    sys.exit(status)
