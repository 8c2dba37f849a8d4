"""What a key such as dataset.edges stands for: a file, its parts, or a table in memory."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path
from typing import Any

import pyarrow as pa

from bigs2v.dataflow.workspace import IN_MEMORY, Workspace
from bigs2v.support.errors import UserError
from bigs2v.support.files import expanded, for_each, is_remote, is_there, matching
from bigs2v.tables.failures import PICKLE_ADVICE, reading
from bigs2v.tables.limits import COMPRESSIONS, plain_suffix

PICKLE_SUFFIXES = {".pkl", ".pickle", ".gpickle", ".pt", ".pth", ".joblib"}
# These keep the files of deleted rows beside the current ones, and only their log tells which.
TABLE_LOGS = {"_delta_log": "Delta", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}
PICKLE_STARTS = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")


@dataclass(frozen=True)
class Input:
    name: str
    """What messages call it."""
    parts: list[Path] = field(default_factory=list)
    frame: pa.Table | None = None
    work: Workspace = IN_MEMORY
    partitions: list[dict[str, str]] = field(default_factory=list)
    """For each part, the columns in the names of its folders."""

    def __str__(self) -> str:
        return self.name

    @property
    def suffix(self) -> str:
        return plain_suffix(self.parts[0]) if self.parts else ""

    def same_as(self, other: "Input") -> bool:
        if self.frame is not None:
            return self.frame is other.frame
        if not other.parts or any(is_remote(each.parts[0]) for each in (self, other)):
            return self.parts[:1] == other.parts[:1]
        return self.parts[0].samefile(other.parts[0])

    def require_unpacked(self) -> None:
        if self.parts[0].suffix.lower() in (".zip", *COMPRESSIONS):
            raise UserError(f"{self} must be read out of order, so unpack it first")

    def one_file(self) -> Path:
        if len(self.parts) != 1:
            raise UserError(f"{self}: a {self.suffix} file cannot be split over several files")
        return self.parts[0]


def existing(text: str, key: str) -> Path:
    path = expanded(text)
    with reading(path):
        if not path.exists():
            raise UserError(f"{key}: {path.absolute()} does not exist")
    return path


def find_input(text: str, key: str) -> Input:
    """A file, the files in a folder, or the files that match a pattern."""
    path = expanded(text)
    with reading(path):
        if not path.exists() and re.search(r"[*?[]", text):
            found = matching(path)
            found = list(compress(found, for_each(lambda file: _is_part(file, file.parent), found)))
        elif existing(text, key).is_dir():
            found = list(path.rglob("*"))
            found = list(compress(found, for_each(lambda file: _is_part(file, path), found)))
        elif path.is_file():
            found = [path]
        else:
            raise UserError(f"{key}: {path} is read more than once, so it cannot be a pipe")
    if not found:
        raise UserError(f"{key}: there are no files in {path.absolute()}")
    if found != [path]:
        _refuse_logged_table(found, key)
    found.sort(key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file)))
    for_each(refuse_pickle, found)
    for file in found:
        if _kind(file) != _kind(found[0]):
            raise UserError(
                f"{key}: {found[0].name} and {file.name} are not parts of one table; "
                "choose the parts with a pattern, such as 'folder/*.csv'"
            )
    # Folders above the one that was named, or above a pattern's first wildcard, hold no column.
    top = next(folder for folder in (path, *path.parents) if is_there(folder))
    partitions = _partitions(found, top)
    for file, own in zip(found, partitions, strict=True):
        if own.keys() != partitions[0].keys():
            raise UserError(f"{key}: {found[0]} and {file} are not partitioned by the same columns")
    return Input(str(path), found, partitions=partitions)


def _partitions(files: list[Path], top: Path) -> list[dict[str, str]]:
    folders = [f"/{file.relative_to(top).parent}/" for file in files]
    if "=" not in "".join(folders):
        return [{} for _ in files]
    from pyarrow import dataset, fs

    options = dataset.FileSystemFactoryOptions(partitioning=dataset.HivePartitioning.discover())
    factory = dataset.FileSystemDatasetFactory(
        fs.LocalFileSystem(), folders, dataset.CsvFileFormat(), options
    )
    with reading(top):
        # No file is opened. The values stay text, where Arrow would make 7 of 007.
        keys = factory.inspect(fragments=0).names
        hive = dataset.HivePartitioning(pa.schema(dict.fromkeys(keys, pa.string())))
        found = [dataset.get_partition_keys(hive.parse(folder)) for folder in folders]
    return [{key: own[key] or "" for key in keys if key in own} for own in found]


def _refuse_logged_table(files: list[Path], key: str) -> None:
    def refuse(folder: Path) -> None:
        for log, kind in TABLE_LOGS.items():
            with suppress(PermissionError):  # above what the credentials allow
                if any(folder.glob(log)):
                    raise UserError(
                        f"{key}: {folder} is a {kind} table, whose files include deleted rows; "
                        f"read it with Spark or {kind}'s own library, and save its rows as plain "
                        "Parquet"
                    )

    for_each(refuse, {above for file in files for above in file.absolute().parents})


def frame_input(table: Any, key: str) -> Input:
    """From an Arrow table, a pandas DataFrame, or whatever else Arrow takes for a table."""
    name = f"the table of {key}"
    try:
        if type(table).__module__.partition(".")[0] == "pandas":
            # Even a default index may be the ids of a table of nodes.
            table = table.rename(columns=str)
            table = pa.Table.from_pandas(table, preserve_index=key != "edges" or None)
        return Input(name, frame=pa.table(table))
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise UserError(f"{name} is not a table with one type in each column: {error}") from error


def refuse_pickle(file: Path) -> None:
    with reading(file), file.open("rb") as stream:
        if plain_suffix(file) in PICKLE_SUFFIXES or stream.read(2) in PICKLE_STARTS:
            raise UserError(f"cannot read {file}: {PICKLE_ADVICE}")


def _is_part(file: Path, folder: Path) -> bool:
    """Spark and Dask leave _SUCCESS, _metadata and hidden checksums beside the parts."""
    hidden = any(name.startswith((".", "_")) for name in file.relative_to(folder).parts)
    return file.is_file() and not hidden


def _kind(file: Path) -> str:
    """The suffix, unless it only counts the parts, as `split` makes it."""
    return re.sub(r"\d+|^\.a[a-z]$", "", plain_suffix(file)).lstrip(".")
