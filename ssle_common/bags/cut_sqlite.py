"""The whole messages of a sqlite3 bag that was cut off, as when its recorder was killed.

SQLite reaches its rows through pages that may lie past the cut, so we look at each page ourselves.
The layout is that of https://www.sqlite.org/fileformat.html.
"""

import sqlite3
import struct
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

MAGIC = b"SQLite format 3\0"
_HEADER = struct.Struct(">16sH10xI")
"""The magic, the size of a page, and their count."""
_TABLE_LEAF = b"\x0d"
_INTEGER_BYTES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8, 8: 0, 9: 0}
"""By a column's type. The last two stand for 0 and 1."""


class Topic(NamedTuple):
    """What we use of a connection of rosbags."""

    id: int
    topic: str
    msgtype: str
    msgcount: int


class _Message(NamedTuple):
    time_ns: int
    number: int
    topic_id: int
    start: bytes
    """What its row's own page holds of it. The rest lies on a chain of pages."""
    next_page: int
    size: int


def is_cut(path: Path) -> bool:
    """Also if its end is still in a write-ahead log."""
    if path.suffix.lower() != ".db3":
        return False
    with path.open("rb") as file:
        header = file.read(_HEADER.size)
    if len(header) < _HEADER.size or not header.startswith(MAGIC):
        return MAGIC.startswith(header[: len(MAGIC)])
    log, (_, page_bytes, pages) = path.with_name(f"{path.name}-wal"), _HEADER.unpack(header)
    whole = path.stat().st_size == pages * (2**16 if page_bytes == 1 else page_bytes)
    return not whole or (log.exists() and log.stat().st_size > 0)


class CutSqlite:
    """Stands in for an open reader of rosbags. The file itself is left as it is."""

    def __init__(self, path: Path) -> None:
        self._path = path
        uri, topics = f"{path.resolve().as_uri()}?immutable=1", []
        with closing(sqlite3.connect(uri, uri=True)) as database, suppress(sqlite3.DatabaseError):
            database.execute("PRAGMA writable_schema = ON")  # Lets it open a short file.
            (self._page_bytes,) = database.execute("PRAGMA page_size").fetchone()
            topics = database.execute("SELECT id, name, type FROM topics").fetchall()
        self._messages = sorted({*self._scan()}) if topics else []
        counts = Counter(message.topic_id for message in self._messages)
        self.connections = [Topic(key, name, kind, counts[key]) for key, name, kind in topics]
        self.size = len(self._messages)
        self.start_time = self._messages[0].time_ns if self._messages else 0

    def messages(
        self, connections: Collection[Topic], start_ns: int | None
    ) -> Iterator[tuple[Topic, int, bytes]]:
        by_id = {connection.id: connection for connection in connections}
        with self._path.open("rb") as file:
            for message in self._messages:
                if message.topic_id in by_id and message.time_ns >= (start_ns or 0):
                    yield by_id[message.topic_id], message.time_ns, self._data(file, message)

    def _scan(self) -> Iterator[_Message]:
        with self._path.open("rb") as file:
            for number in range(2, self._path.stat().st_size // self._page_bytes + 1):
                if not (page := self._page(file, number)).startswith(_TABLE_LEAF):
                    continue
                for index in range(int.from_bytes(page[3:5])):
                    with suppress(LookupError, ValueError):
                        message = _row(page, int.from_bytes(page[8 + 2 * index :][:2]))
                        self._data(file, message)
                        yield message

    def _page(self, file: BinaryIO, number: int) -> bytes:
        file.seek((number - 1) * self._page_bytes)
        return file.read(self._page_bytes)

    def _data(self, file: BinaryIO, message: _Message) -> bytes:
        """Raises `ValueError` unless all of it is there."""
        if message.size > self._path.stat().st_size:
            raise ValueError("cut off")
        data, number = bytearray(message.start), message.next_page
        while len(data) < message.size:
            if not number or len(page := self._page(file, number)) < self._page_bytes:
                raise ValueError("cut off")
            data += page[4:]
            number = int.from_bytes(page[:4])
        return bytes(data[: message.size])


def _row(page: bytes, at: int) -> _Message:
    """Raises `LookupError` or `ValueError` unless it is `id, topic_id, timestamp, data`."""
    size, at = _varint(page, at)
    number, at = _varint(page, at)
    most, least = len(page) - 35, (len(page) - 12) * 32 // 255 - 23
    here = least + (size - least) % (len(page) - 4)
    end = at + (size if size <= most else here if here <= most else least)
    header = []
    for _ in range(5):
        value, at = _varint(page, at)
        header.append(value)
    _, id_type, *integer_types, data_type = header
    if id_type or data_type < 12 or data_type % 2:
        raise ValueError("another table's row")
    integers = []
    for kind in integer_types:
        integers.append(int.from_bytes(page[at : at + _INTEGER_BYTES[kind]]) + (kind == 9))
        at += _INTEGER_BYTES[kind]
    (topic_id, time_ns), next_page = integers, int.from_bytes(page[end : end + 4])
    return _Message(time_ns, number, topic_id, page[at:end], next_page, (data_type - 12) // 2)


def _varint(page: bytes, at: int) -> tuple[int, int]:
    """Its value, and where the next thing starts."""
    value = 0
    while page[at] & 0x80:
        value, at = value << 7 | page[at] & 0x7F, at + 1
    return value << 7 | page[at], at + 1
