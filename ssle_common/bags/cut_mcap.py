"""An mcap file that was cut off, as when its recorder was killed, made to look whole."""

import io
import struct
from pathlib import Path
from typing import Any, BinaryIO

MAGIC = b"\x89MCAP0\r\n"
_RECORD = struct.Struct("<BQ")
"""Its kind and its length."""
_FOOTER, _DATA_END = 0x02, 0x0F
_ENDING = _RECORD.pack(_FOOTER, 20) + bytes(20) + MAGIC
"""A footer that names no index."""


def is_cut(path: Path) -> bool:
    if path.suffix.lower() != ".mcap":
        return False
    with path.open("rb") as file:
        if not MAGIC.startswith(file.read(len(MAGIC))):
            return False
        file.seek(max(file.tell(), path.stat().st_size - len(MAGIC)))
        return file.read() != MAGIC


class CutMcap:
    """Stands in for its path, for rosbags. The file itself is left as it is."""

    suffix = ".mcap"

    def __init__(self, path: Path) -> None:
        self._path, self.size = path, 0
        """Up to the end of the last whole record; 0 if there is none."""
        whole_size, end = path.stat().st_size, len(MAGIC)
        with path.open("rb") as file:
            while end + _RECORD.size <= whole_size:
                file.seek(end)
                kind, length = _RECORD.unpack(file.read(_RECORD.size))
                # After a power cut, the file may end in zeros.
                if kind in (0, _FOOTER, _DATA_END) or end + _RECORD.size + length > whole_size:
                    break
                self.size = end = end + _RECORD.size + length

    def exists(self) -> bool:
        return True

    def is_dir(self) -> bool:
        return False

    def open(self, _mode: str) -> BinaryIO:
        return io.BufferedReader(_Mended(self._path, self.size))


class _Mended(io.RawIOBase):
    def __init__(self, path: Path, size: int) -> None:
        self._file, self._size = io.FileIO(path), size

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_END:
            return self._file.seek(self._size + len(_ENDING) + offset)
        return self._file.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        if (left := self._size - self._file.tell()) > 0:
            return self._file.readinto(memoryview(buffer)[:left]) or 0
        part = _ENDING[-left:][: len(buffer)]
        buffer[: len(part)] = part
        self._file.seek(len(part), io.SEEK_CUR)
        return len(part)

    def close(self) -> None:
        self._file.close()
        super().close()
