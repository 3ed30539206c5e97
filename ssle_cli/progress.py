"""Steps that commands share, and what the user is told during them."""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from tqdm import tqdm

from ssle_common.errors import InputError, exit_status
from ssle_common.files import make_folder, unused_path, write_file
from ssle_common.frames import Frame, FrameSource

AHEAD = 2


def say(line: str) -> None:
    tqdm.write(line, sys.stderr)


def write_keeping(path: Path, content: bytes) -> None:
    """Write a file that the user named. Another file of that name is never lost."""
    make_folder(path.parent)
    if path.is_file() and (earlier := path.read_bytes()) != content:
        write_file(kept := unused_path(path), earlier)
        say(f"{path}: the earlier file is kept as {kept.name}")
    write_file(path, content)


def with_progress(source: FrameSource) -> Iterable[Frame]:
    return tqdm(source.frames(), total=source.count, unit="frame", delay=1, disable=None)


def readable_frames(source: FrameSource) -> Iterator[tuple[Frame, np.ndarray]]:
    """Report each unreadable frame and go on; after the last frame, exit with its status."""
    status = seen = 0
    for frame, load in _decoded_ahead(source):
        seen += 1
        try:
            image = load()
        except InputError as error:
            status = exit_status(error)
        else:
            yield frame, image
    if source.count and seen < source.count:
        say(f"{source.path}: ends after {seen} of {source.count} frames")
    if status:
        sys.exit(status)


def _decoded_ahead(source: FrameSource) -> Iterator[tuple[Frame, Callable[[], np.ndarray]]]:
    """Another core decodes the next frames meanwhile. A live one is not held back for that."""
    waiting: deque[tuple[Frame, Callable[[], np.ndarray]]] = deque()
    with ThreadPoolExecutor(AHEAD) as pool:
        try:
            for frame in with_progress(source):
                waiting.append((frame, pool.submit(frame.load).result))
                if source.is_live or len(waiting) > AHEAD:
                    yield waiting.popleft()
        except InputError:  # A damaged bag still gives the frames before the damage.
            yield from waiting
            raise
        yield from waiting


@contextmanager
def one_behind() -> Iterator[Callable[[Callable[[], None]], None]]:
    """Yields what runs a job on another core, once the job before it is done or has raised."""
    last: list[Future[None]] = []
    with ThreadPoolExecutor(1) as pool:

        def start(job: Callable[[], None]) -> None:
            if last:
                last.pop().result()
            last.append(pool.submit(job))

        try:
            yield start
        finally:
            if last:
                last.pop().result()
