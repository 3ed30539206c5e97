"""Steps that commands share, and what the user is told during them."""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from tqdm import tqdm

from ssle_common.errors import InputError, exit_status
from ssle_common.files import make_folder, unused_path, write_file
from ssle_common.frames import Frame, FrameSource
from ssle_common.overlap import overlapped

DECODED_AHEAD = 2


def say(line: str) -> None:
    tqdm.write(line, sys.stderr)


def write_keeping(path: Path, content: bytes) -> None:
    """Write a file that the user named. Another file of that name is never lost."""
    if path.is_dir():
        raise InputError(f"{path}: is a folder; give a file's name")
    make_folder(path.parent)
    if path.is_file() and path.read_bytes() != content:
        keep(path)
    write_file(path, content, durable=True)


def keep(path: Path) -> None:
    """Copy a file that is about to be replaced."""
    write_file(kept := unused_path(path), path.read_bytes(), durable=True)
    say(f"{path}: the earlier file is kept as {kept.name}")


def with_progress(source: FrameSource) -> Iterator[Frame]:
    seen = 0
    for frame in tqdm(source.frames(), total=source.count, unit="frame", delay=1, disable=None):
        seen += 1
        yield frame
    if source.count and seen < source.count:
        say(f"{source.path}: ends after {seen} of {source.count} frames; was it cut off?")


def readable_frames(source: FrameSource) -> Iterator[tuple[Frame, np.ndarray]]:
    """Report each unreadable frame and go on; after the last frame, exit with its status."""
    status = 0
    ahead = 0 if source.is_live else DECODED_AHEAD
    for frame, loading in overlapped(lambda each: each.load(), with_progress(source), ahead):
        try:
            image = loading.result()
        except InputError as error:
            status = exit_status(error)
        else:
            yield frame, image
    if status:
        sys.exit(status)
