"""A URL with those methods of `Path` that bigs2v uses, so that other code need not tell them apart.

A library that asks it for a file's name gets a local copy's, which is only for reading. So never
pass one to `Path(...)` or `os.path`: `support.files.expanded` makes either from text.
"""

from __future__ import annotations

import errno
import io
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path, PurePath, PurePosixPath
from types import SimpleNamespace
from typing import IO, Any

from bigs2v.support.errors import StorageError
from bigs2v.support.remote import copies
from bigs2v.support.remote.systems import FLAT, asking, system, together

FIRST_READ_BYTES, MOST_READ_BYTES = 1 << 16, 1 << 24
PART_BYTES = 1 << 24

GUARDS: dict[Url, Callable[[], None]] = {}
"""By folder: what must pass before this process changes anything in it."""


@dataclass(frozen=True, order=True)
class Url:
    root: str
    """Such as s3://bucket."""
    key: PurePosixPath
    version: str | None = field(default=None, compare=False)
    """Where given, it and all below it never change, so they are read through local copies."""

    def __str__(self) -> str:
        return f"{self.root}{self.key}"

    def __truediv__(self, name: str | PurePath) -> Url:
        return replace(self, key=self.key / name)

    def __getattr__(self, name: str) -> Any:
        if name in ("name", "stem", "suffix", "suffixes", "parts", "match"):
            return getattr(self.key, name)
        raise AttributeError(f"a URL has no {name}")

    @property
    def parent(self) -> Url:
        return Url(self.root, self.key.parent)

    @property
    def parents(self) -> list[Url]:
        return [Url(self.root, key) for key in self.key.parents]

    def with_name(self, name: str) -> Url:
        return self.parent / name

    def with_suffix(self, suffix: str) -> Url:
        return Url(self.root, self.key.with_suffix(suffix))

    def relative_to(self, other: Url) -> PurePosixPath:
        return self.key.relative_to(other.key)

    def is_relative_to(self, other: object) -> bool:
        return self == other or other in self.parents

    def absolute(self) -> Url:
        return self

    resolve = absolute

    def is_symlink(self) -> bool:
        return False

    def ask(self, method: str, *arguments: Any, **options: Any) -> Any:
        with asking(self):
            return getattr(system(self.root), method)(str(self), *arguments, **options)

    def exists(self) -> bool:
        return self._kind() is not None

    def is_file(self) -> bool:
        return self._kind() == "file"

    def is_dir(self) -> bool:
        return self._kind() == "directory"

    def _kind(self) -> str | None:
        # fsspec's own tests take any failure for a no.
        try:
            return str(self.ask("info")["type"])
        except FileNotFoundError:
            return None

    def stat(self) -> SimpleNamespace:
        info = self.ask("info")
        times = (info.get(key) for key in ("LastModified", "last_modified", "mtime"))
        changed: Any = next(filter(None, times), 0)
        if not changed and info["type"] == "file":  # the time of creation may outlive a rewrite
            with suppress(StorageError):  # not every protocol has it
                changed = self.ask("modified")
        seconds = changed.timestamp() if hasattr(changed, "timestamp") else changed
        mark = info.get("ETag") or info.get("etag") or changed
        # Times are in whole seconds, so what stands for the exact one is the version.
        version = f"{info['size']} {mark}" if mark else None
        return SimpleNamespace(st_size=info["size"], st_mtime=seconds, st_mtime_ns=version)

    def iterdir(self) -> Iterator[Url]:
        names = []
        with suppress(FileNotFoundError):
            names = self.ask("ls", detail=False)
        return self._below(names)

    def files(self) -> list[Url]:
        """All below it, from one listing."""
        return list(self._below(self.ask("find")))

    def _below(self, names: list[str]) -> Iterator[Url]:
        own = system(self.root)._strip_protocol(str(self)).rstrip("/") + "/"
        inner = (name[len(own) :] for name in names if name.startswith(own))
        return (self / name for name in inner if name.strip("/"))

    def glob(self, pattern: str) -> Iterator[Url]:
        first, _, rest = pattern.partition("/")
        if first == "**":
            folders = {self, *(up for file in self.files() for up in file.parents)}
            found = sorted(folder for folder in folders if folder.is_relative_to(self))
            rest = rest or "*"
        elif set(first) & set("*?["):
            found = [each for each in self.iterdir() if fnmatchcase(each.name, first)]
        else:
            found = [self / first] if rest or (self / first).exists() else []
        if rest:
            inner = together(lambda folder: list(folder.glob(rest)), found)
            found = [each for own in inner for each in own]
        return iter(found)

    def rglob(self, pattern: str) -> Iterator[Url]:
        """Only files, as there are no folders."""
        return (file for file in self.files() if file.match(pattern))

    def __fspath__(self) -> str:
        place, is_there = self._copy()
        if self.version and not is_there:  # a chunk or a piece, of which there are many small ones
            copies.put_bytes(self._whole(), place)
        elif not is_there:
            with copies.scratch() as folder:
                self.ask("get_file", str(folder / "copy"))
                if not (folder / "copy").is_file():
                    raise IsADirectoryError(errno.EISDIR, "is not a file", str(self))
                if self._copy()[0] != place:
                    raise StorageError(f"{self} changed while it was read: run again")
                copies.put(folder / "copy", place)
        return str(place)

    def _copy(self, state: SimpleNamespace | None = None) -> tuple[Path, bool]:
        """Where its local copy belongs, and whether that is there and known to be the same."""
        version = self.version or (state or self.stat()).st_mtime_ns
        place = copies.place_of(str(self), version or "")
        return place, bool(version) and copies.is_there(place)

    def is_copied(self) -> bool:
        return self._copy()[1]

    def adopt(self, file: Path) -> None:
        """Keep what was just sent from a scratch folder, where fetching it again would cost."""
        if self.version or file.stat().st_size > FIRST_READ_BYTES:
            copies.put(file, self._copy()[0])

    def forget(self) -> None:
        """Drop a local copy that is damaged."""
        with suppress(OSError):
            self._copy()[0].unlink()

    def read_bytes(self) -> bytes:
        return Path(self).read_bytes() if self.version else self._whole()

    def _whole(self) -> bytes:
        # Otherwise s3fs first asks for the size, to fetch parts at once.
        return bytes(self.ask("cat_file", **{"max_concurrency": 1} if self._is_s3 else {}))

    @property
    def _is_s3(self) -> bool:
        return self.root.startswith("s3")

    def read_text(self, encoding: str = "utf-8") -> str:
        return io.TextIOWrapper(io.BytesIO(self.read_bytes()), encoding).read()

    def open(self, mode: str = "r", buffering: int = -1, **text: Any) -> IO[Any]:
        """Reading fetches ranges, unless there is a copy. What is written is sent at the close."""
        stream: Any
        if "w" in mode:
            stream = _Sent(self)
        else:
            state = None if self.version else self.stat()
            place, is_there = self._copy(state)
            if is_there:
                return place.open(mode, buffering, **text)
            stream = io.BufferedReader(_Ranges(self, (state or self.stat()).st_size))
        return stream if "b" in mode else io.TextIOWrapper(stream, **text)

    def mkdir(self, *_: Any, **__: Any) -> None:
        """Folders come with their files."""

    def write_bytes(self, content: Any, only_new: bool = False) -> None:
        self._before_writing()
        self.ask("pipe_file", bytes(content), mode="create" if only_new else "overwrite")

    def write_text(self, text: str, encoding: str = "utf-8") -> None:
        self.write_bytes(text.encode(encoding))

    def touch(self) -> None:
        self.write_bytes(b"")

    def upload(self, file: Path) -> None:
        if file.stat().st_size <= 2 * PART_BYTES:
            return self.write_bytes(file.read_bytes())
        self._before_writing()
        # S3 takes at most 10,000 parts.
        parts = {"chunksize": max(PART_BYTES, file.stat().st_size // 9_000)} if self._is_s3 else {}
        with asking(self):
            system(self.root).put_file(str(file), str(self), **parts)

    def copy_from(self, other: Url) -> None:
        self._before_writing()
        other.ask("cp_file", str(self))

    def unlink(self, missing_ok: bool = False) -> None:
        self._guard()
        with suppress(*[FileNotFoundError] * missing_ok):
            self.ask("rm_file")

    def _before_writing(self) -> None:
        self._guard()
        if self.root.partition(":")[0] not in FLAT:
            self.parent.ask("makedirs", exist_ok=True)

    def _guard(self) -> None:
        for folder, guard in list(GUARDS.items()):
            if self.is_relative_to(folder) and not self.parent.name.endswith(".lease"):
                guard()


class _Ranges(io.RawIOBase):
    """Reads ahead ever further for as long as the reading is in order."""

    def __init__(self, url: Url, size: int) -> None:
        self._url, self._size, self._at = url, size, 0
        self._start, self._block = 0, memoryview(b"")

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = 0) -> int:
        self._at = max(0, offset + (0, self._at, self._size)[whence])
        return self._at

    def readall(self) -> bytes:
        content = bytearray(max(0, self._size - self._at))
        filled = 0
        while count := self.readinto(memoryview(content)[filled:]):
            filled += count
        return bytes(content[:filled])

    def readinto(self, buffer: Any) -> int:
        if self._at >= self._size or not len(buffer):
            return 0
        if not 0 <= (skip := self._at - self._start) < len(self._block):
            ahead = min(4 * skip, MOST_READ_BYTES) if skip == len(self._block) else 0
            stop = min(self._size, self._at + max(len(buffer), ahead, FIRST_READ_BYTES))
            self._block = memoryview(self._url.ask("cat_file", start=self._at, end=stop))
            self._start, skip = self._at, 0
        part = self._block[skip : skip + len(buffer)]
        buffer[: len(part)] = part
        self._at += len(part)
        return len(part)


class _Sent(io.BytesIO):
    def __init__(self, url: Url) -> None:
        self._url = url

    def __exit__(self, failure: Any, *_: Any) -> None:
        if failure is None:
            self._url.write_bytes(self.getvalue())
        self.close()
