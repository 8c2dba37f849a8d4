"""What the settings of every run have in common, and how they may grow.

A key that is added later has, as its dataclass default, the value that runs without it had. At
that value it is left out of the hash, so earlier runs keep their marks and their folders' names.
"""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar, Self

from bigs2v.support.errors import UserError, require
from bigs2v.support.files import expanded
from bigs2v.support.nested import build, defaults_of, dotted, nested
from bigs2v.tables.options import DatasetOptions


def hash_of(graph: str, values: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps([graph, values], sort_keys=True).encode()).hexdigest()[:10]


@dataclass(kw_only=True)
class RunSettings:
    MAKER: ClassVar[str]
    """The command that takes these settings."""
    RESULT_KEYS: ClassVar[tuple[str, ...]]
    """The keys that decide what a run learns. The graph counts by its contents, not by its keys."""
    OWN_KEYS: ClassVar[tuple[str, ...]] = "dataset", "stores"
    """What else a command without a dataset takes from its run."""
    CHOICES: ClassVar[dict[str, tuple[str, ...]]]
    ON_CHANGE: ClassVar[dict[str, str]] = {"restart": "to replace it"}

    dataset: DatasetOptions
    run: str | None
    """The run folder. By default it is named after the graph and the settings."""
    stores: str
    """The folder for stores."""
    on_change: str
    """What to do when `run` holds something else."""
    dimensions: int
    seed: int
    threads: int | None
    """Threads for each rank. By default the ranks share the machine's cores evenly."""

    given: dict[str, str] | None = field(default=None, compare=False)
    """The keys and groups that the user set, where the rest are defaults. None stands for all."""

    def __post_init__(self) -> None:
        for key, choices in ({"on_change": ("error", *self.ON_CHANGE)} | self.CHOICES).items():
            require(getattr(self, key) in choices, key, getattr(self, key), " or ".join(choices))
        require(self.dimensions > 1, "dimensions", self.dimensions, "2 or more")
        require(self.seed >= 0, "seed", self.seed, "0 or more")
        require(self.threads is None or self.threads > 0, "threads", self.threads, "above 0")
        for key in ("run", "stores"):
            if getattr(self, key) == "":
                raise UserError(f"{key} is empty: give it a folder")
            expanded(getattr(self, key) or "")  # refuses credentials before anything shows them

    @property
    def extent(self) -> str:
        """What the mark on the vectors says beside the hash."""
        raise NotImplementedError

    def first_defaults(self) -> dict[str, Any]:
        """The result keys of format 1, which are always hashed, with their defaults then."""
        raise NotImplementedError

    def is_given(self, key: str) -> bool:
        return self.given is None or any(f"{each}.".startswith(f"{key}.") for each in self.given)

    def follows(self, key: str, value: Any) -> bool:
        """Whether an existing run's `value` stands, because the user asked for no other."""
        return not self.is_given(key)

    def under_first_defaults(self) -> Self:
        """What the same command meant in format 1."""
        first = dict(defaults_of(type(self))) | self.first_defaults()
        keys = (key for key in self.result_values() if self.follows(key, first[key]))
        return self.with_values({key: first[key] for key in keys})

    def as_dict(self) -> dict[str, Any]:
        """With absolute paths, so that saved settings hold from any working directory."""
        paths = self.dataset.paths() | {"stores": self.stores}
        paths = {key: str(expanded(path).absolute()) for key, path in paths.items()}
        values = asdict(self) | {"stores": paths.pop("stores")}
        del values["given"]
        return values | {"dataset": asdict(self.dataset.with_paths(paths))}

    def with_values(self, values: Mapping[str, Any]) -> Self:
        """A copy with other values, by dotted key."""
        flat = dict(dotted(asdict(self) | {"given": None})) | dict(values)
        copy = build(type(self), nested(flat))
        copy.given = self.given
        return copy

    def with_choices(self, choices: Mapping[str, Any]) -> Self:
        """A copy with what a run chose: for keys that are null, and at the end of a list."""
        values = self.result_values()

        def is_open(key: str) -> bool:
            own = values[key]
            return own is None or (isinstance(own, list) and own == choices[key][: len(own)])

        return self.with_values({key: choices[key] for key in filter(is_open, choices)})

    def result_values(self) -> dict[str, Any]:
        values = asdict(self)
        return dict(dotted({key: values[key] for key in self.RESULT_KEYS}))

    def result_hash(self, graph: str) -> str:
        first, implied = self.first_defaults(), dict(defaults_of(type(self)))
        values = {
            key: value
            for key, value in self.result_values().items()
            if key in first or value != implied[key]
        }
        return hash_of(graph, values)
