"""Ids, names and paths come from users' files, and must not steer a terminal."""

import logging
import re
from typing import Any, TextIO

# Control codes but tab and line feed, and those that turn the direction of writing.
_STEERING = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")

_PASSWORD = re.compile(r"(?<=://)[^/\s:@]*:(?!\d+/)\S*@|(?:(?<=http://)|(?<=https://))[^/\s]*@")
# Outside HTTP, a question mark may be a pattern's.
_QUERY = re.compile(
    r"(https?://[^\s?]*|://[^\s?]*(?=\?\S*(?:sig|token|key|cred|pass|secret|auth)[\w-]*=))"
    r"\?[^\s'\"]+",
    re.IGNORECASE,
)


def without_credentials(text: str) -> str:
    """Without the password or the query of any URL in it."""
    return _QUERY.sub(r"\1?***", _PASSWORD.sub("***@", text))


def printable(text: str) -> str:
    return _STEERING.sub(lambda code: ascii(code[0])[1:-1], text)


def printable_record(record: logging.LogRecord) -> bool:
    """A handler's filter. It changes the record, and so also guards the handlers after it."""
    record.msg, record.args = without_credentials(printable(record.getMessage())), None
    return True


class PrintableStream:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        return self._stream.write(printable(text))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
