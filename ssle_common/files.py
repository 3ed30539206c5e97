"""Files: read within a limit, and written whole or not at all."""

import itertools
import os
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from ssle_common.errors import InputError, WorkError


def read_file(path: Path, limit_bytes: int, kind: str) -> bytes:
    """`kind` is such as "a YAML file". Raises `InputError`."""
    try:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size  # 0 for a pipe.
            content = b"" if size > limit_bytes else file.read(size or limit_bytes + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if max(size, len(content)) > limit_bytes:
        limit = f"{limit_bytes >> 20} MiB" if limit_bytes >> 20 else f"{limit_bytes >> 10} KiB"
        raise InputError(f"{path}: over the limit of {limit} for {kind}")
    return content


def natural_order(path: Path) -> list[str | int]:
    """A sort key that puts `frame2` before `frame10`."""
    parts = re.split(r"(\d+)", path.name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def files_in(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """Those that are not hidden, in their natural order. Empty if it is no folder."""
    paths = folder.iterdir() if folder.is_dir() else ()
    chosen = (p for p in paths if p.suffix.lower() in suffixes and not p.name.startswith("."))
    return sorted((path for path in chosen if not path.is_dir()), key=natural_order)


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot create the folder: {error.strerror}") from error


def make_empty_folder(path: Path) -> None:
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path}: exists and is not an empty folder; it is left as it is")
    make_folder(path)


def unused_path(path: Path) -> Path:
    """`path`, or else the first of `path.1`, `path.2` and so on that does not exist."""
    numbered = (path.with_name(f"{path.name}.{n}") if n else path for n in itertools.count())
    return next(candidate for candidate in numbered if not candidate.exists())


def write_file(path: Path, content: bytes, durable: bool = False) -> None:
    """`durable` waits for the disk, so that not even a power cut leaves it empty."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        with partial.open("wb") as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file)
        partial.replace(path)
    except OSError as error:
        with suppress(OSError):
            partial.unlink()
        raise WorkError(f"{path}: cannot write: {error.strerror}") from error


def write_image(path: Path, image: np.ndarray) -> None:
    """The suffix picks the format."""
    write_file(path, cv2.imencode(path.suffix, image)[1].tobytes())


def write_ply(
    path: Path, points_m: np.ndarray, colors: np.ndarray | None = None, unit: str = "metres"
) -> None:
    """A binary PLY of `(n, 3)` points, and of their uint8 `(n, 3)` RGB colours if given."""
    rows = np.ascontiguousarray(points_m, "<f4").view(np.uint8)
    properties = ["float x", "float y", "float z"]
    if colors is not None:
        rows = np.hstack((rows, colors))
        properties += ["uchar red", "uchar green", "uchar blue"]
    header = (
        f"ply\nformat binary_little_endian 1.0\ncomment units {unit}\n"
        f"element vertex {len(points_m)}\n"
        + "".join(f"property {line}\n" for line in properties)
        + "end_header\n"
    )
    write_file(path, header.encode() + rows.tobytes())
