"""Frames from what a user names: an image, a folder of images, a video or a rosbag."""

import itertools
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from ssle_common.decoding import decode_bgr, decode_file
from ssle_common.errors import InputError
from ssle_common.frames import AngleTopic, Frame, FrameSource, frame_name, natural_order

IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".pgm", ".ppm", ".webp"}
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
    if storage := [file for file in files if file.suffix.lower() in BAG_SUFFIXES]:
        from ssle_common.bags.reader import Bag  # Loading the message types takes a while.

        return Bag(path, storage).images(topic, angles)
    if topic or angles:
        raise InputError(f"{path}: a topic was given, but this is not a rosbag")
    if images := [file for file in files if file.suffix.lower() in IMAGE_SUFFIXES]:
        frames = [Frame(file.name, partial(read_image, file)) for file in images]
        return FrameSource(path, lambda: iter(frames), len(frames), is_sequence=False)
    if (path / "images").is_dir():
        return open_source(path / "images")
    if (path / "metadata.yaml").exists():
        raise InputError(f"{path}: the rosbag's .mcap or .db3 files are missing")
    if path.is_dir():
        raise InputError(f"{path}: the folder holds no images and no rosbag")
    return _open_video(path)


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        path.open("rb").close()
        return [path]
    visible = (file for file in path.iterdir() if not file.name.startswith("."))
    return sorted((file for file in visible if not file.is_dir()), key=natural_order)


def read_image(path: Path, color: bool = False) -> np.ndarray:
    try:
        return decode_file(path.read_bytes(), color)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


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
    if is_text or not video.grab():
        raise InputError(f"{path}: not a readable image, video or rosbag")
    count, rate_hz = int(video.get(cv2.CAP_PROP_FRAME_COUNT)), video.get(cv2.CAP_PROP_FPS)
    return FrameSource(path, frames, count if count > 0 else None, True, rate_hz or None)
