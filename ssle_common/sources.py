"""Frames from what a user names: an image, a folder of images, a video or a rosbag."""

import io
import itertools
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from ssle_common.decoding import check_size, decode_bgr, decode_file
from ssle_common.errors import InputError
from ssle_common.files import files_in, read_file
from ssle_common.frames import AngleTopic, Frame, FrameSource, frame_name

IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".pgm", ".ppm", ".webp"}
MAX_IMAGE_BYTES = 512 * 2**20
ORIENTATION_TAG = 274
INDEX_LAST = {".mp4", ".mov", ".m4v"}
BAG_SUFFIXES = {".mcap", ".db3", ".zstd"}


def open_source(
    path: Path | str, topic: str | None = None, angles: AngleTopic | None = None
) -> FrameSource:
    """Open an input that has at least one frame, or raise `InputError`.

    `topic` chooses among a bag's image topics.
    """
    path = Path(path)
    if path.name == "metadata.yaml":
        path = path.parent
    try:
        files = _files(path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    images = [file for file in files if file.suffix.lower() in IMAGE_SUFFIXES]
    storage = [file for file in files if file.suffix.lower() in BAG_SUFFIXES]
    if storage and (not images or any(file.stat().st_size for file in storage)):
        from ssle_common.bags.reader import Bag  # Loading the message types takes a while.

        return Bag(path, storage).images(topic, angles)
    if topic or angles:
        raise InputError(f"{path}: a topic was given, but this is not a rosbag")
    # Beside a set's own folders, an image is a report or a preview.
    if (path / "images").is_dir() and (not images or (path / "depth").is_dir()):
        return open_source(path / "images")
    if images:
        frames = [Frame(file.name, partial(read_image, file)) for file in images]
        return FrameSource(path, lambda: iter(frames), len(frames), is_sequence=False)
    if (path / "metadata.yaml").exists():
        raise InputError(f"{path}: the rosbag's .mcap or .db3 files are missing")
    if path.is_dir():
        raise InputError(f"{path}: the folder holds no images and no rosbag")
    return _open_video(path)


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        path.open("rb").close()
        return [path]
    return files_in(path, IMAGE_SUFFIXES | BAG_SUFFIXES)


def read_image(path: Path, color: bool = False) -> np.ndarray:
    content = read_file(path, MAX_IMAGE_BYTES, "an image")
    try:
        if path.suffix.lower() in (".tif", ".tiff"):
            _check_tiff(content)
        return decode_file(content, color)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def read_as_stored(path: Path) -> np.ndarray:
    """With its own type and channels, as a depth image needs."""
    content, image = read_file(path, MAX_IMAGE_BYTES, "an image"), None
    with suppress(cv2.error):
        image = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)
    if image is None:
        raise InputError(f"{path}: not a readable image")
    return image


def _check_tiff(content: bytes) -> None:
    """OpenCV reads only the first page, and turns it by its tag, unlike any other format."""
    from PIL import Image, ImageSequence  # Only these files need it.

    try:
        with Image.open(io.BytesIO(content)) as tiff:
            turned = tiff.getexif().get(ORIENTATION_TAG, 1) > 1
            sizes = [page.size for page in itertools.islice(ImageSequence.Iterator(tiff), 3)]
    except Exception:  # Whether it can be read is for OpenCV to say.
        return
    if sizes[0] in sizes[1:]:
        raise InputError("it is a stack of pages: save each as a file of its own")
    if turned:
        raise InputError("its orientation tag turns or mirrors it: remove the tag")


def _open_video(path: Path) -> FrameSource:
    def capture() -> cv2.VideoCapture:
        return cv2.VideoCapture(str(path.resolve()), cv2.CAP_FFMPEG)

    def frames() -> Iterator[Frame]:
        video = capture()
        for index in itertools.count():
            found, image = video.read()
            if not found:
                return
            yield Frame(frame_name(index), partial(decode_bgr, image))

    video = capture()
    # FFmpeg would play a text file as a video of a terminal.
    is_text = video.get(cv2.CAP_PROP_FOURCC) == cv2.VideoWriter.fourcc(*"ansi")
    check_size(
        video.get(cv2.CAP_PROP_FRAME_HEIGHT), video.get(cv2.CAP_PROP_FRAME_WIDTH), f"{path}: "
    )
    if is_text or not video.grab():
        hint = "; one that was cut off has lost its index" * (path.suffix.lower() in INDEX_LAST)
        raise InputError(f"{path}: not a readable image, video or rosbag{hint}")
    count, rate_hz = int(video.get(cv2.CAP_PROP_FRAME_COUNT)), video.get(cv2.CAP_PROP_FPS)
    return FrameSource(path, frames, count if count > 0 else None, True, rate_hz or None)
