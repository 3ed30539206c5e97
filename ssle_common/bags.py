"""Reading and writing images in rosbags (mcap and sqlite3), without ROS."""

import re
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.interfaces import Connection
from rosbags.rosbag2 import Reader, StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from ssle_common.encoder import EncoderLog
from ssle_common.errors import InputError, WorkError
from ssle_common.frames import (
    AngleTopic,
    Frame,
    FrameSource,
    decode_file,
    decode_message,
    frame_name,
)
from ssle_common.names import CAMERA_FRAME, NAMESPACE, RAW_IMAGE_TOPIC, absolute_topic

IMAGE, COMPRESSED_IMAGE = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
IMAGES, JOINT_STATE = (IMAGE, COMPRESSED_IMAGE), "sensor_msgs/msg/JointState"
TF_MESSAGE = "tf2_msgs/msg/TFMessage"
_TYPES = get_typestore(Stores.ROS2_JAZZY)


def open_bag(
    path: Path, storage: list[Path], topic: str | None, angles: AngleTopic | None
) -> FrameSource:
    """The images of the bag at `path`, whose storage files are given in order."""
    for file in storage:
        if file.suffix == ".db3":
            check_sqlite_path(file)
    counts: Counter[str] = Counter()
    for reader in _readers(path, storage):
        for connection in _connections(reader, IMAGES):
            counts[connection.topic] += connection.msgcount
    chosen = _choose_topic(path, sorted(+counts), topic)
    encoder = _read_encoder(path, storage, angles) if angles else EncoderLog()

    def frames() -> Iterator[Frame]:
        for index, (message, stamp_ns) in enumerate(_messages(path, storage, chosen, IMAGES)):
            load = partial(_decode, f"{path}: frame {frame_name(index)}", message)
            yield Frame(frame_name(index), load, stamp_ns, encoder.at(stamp_ns))

    def transforms(topic: str) -> Iterator[Any]:
        for message, _ in _recorded(path, storage, topic, (TF_MESSAGE,)):
            yield from message.transforms

    return FrameSource(path, frames, counts[chosen], is_sequence=True, transforms=transforms)


@contextmanager
def image_bag_writer(path: Path, storage: str) -> Iterator[Callable[[np.ndarray, int], None]]:
    """Create a bag of `storage` "mcap" or "sqlite3". Yields `write(mono8_image, stamp_ns)`."""
    types = _TYPES.types
    try:
        with Writer(path, version=8, storage_plugin=StoragePlugin[storage.upper()]) as writer:
            connection = writer.add_connection(
                f"{NAMESPACE}/{RAW_IMAGE_TOPIC}", IMAGE, typestore=_TYPES
            )

            def write(image: np.ndarray, stamp_ns: int) -> None:
                stamp = types["builtin_interfaces/msg/Time"](*divmod(stamp_ns, 10**9))
                header = types["std_msgs/msg/Header"](stamp, CAMERA_FRAME)
                height, width = image.shape
                message = types[IMAGE](header, height, width, "mono8", 0, width, image.ravel())
                writer.write(connection, stamp_ns, _TYPES.serialize_cdr(message, IMAGE))

            yield write
    except (OSError, sqlite3.Error) as error:
        raise WorkError(f"{path}: cannot write the bag: {error}") from error


def check_sqlite_path(path: Path) -> None:
    """rosbags hands the path to SQLite as a URI, unescaped, which would open some other file."""
    if re.search(r"[#?]|%[0-9a-f]{2}", str(path), re.IGNORECASE):
        raise InputError(f"{path}: the path of a sqlite3 bag cannot hold #, ? or %; rename it")


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Damage surfaces as any error of SQLite, zstd or the parsers.
        reason = " ".join(str(error).split())
        raise InputError(f"{path}: not a readable rosbag: {reason}") from error


def _readers(path: Path, storage: list[Path]) -> Iterator[Reader]:
    # Given a folder, rosbags silently skips topics whose QoS differs between the metadata and the
    # storage. So the files are read directly, unless only the metadata can say how to unpack them.
    with _reading(path):
        metadata = path / "metadata.yaml"
        compressed = metadata.is_file() and b"zstd" in metadata.read_bytes()
        for part in [path] if compressed else storage:
            with Reader(part) as reader:
                yield reader


def _connections(reader: Reader, types: tuple[str, ...]) -> list[Connection]:
    return [c for c in reader.connections if c.msgtype in types]


def _messages(
    path: Path, storage: list[Path], topic: str, types: tuple[str, ...]
) -> Iterator[tuple[Any, int]]:
    """Each with its stamp, or with the time of its recording if that is zero."""
    for message, recorded_ns in _recorded(path, storage, topic, types):
        stamp = message.header.stamp
        yield message, stamp.sec * 10**9 + stamp.nanosec or recorded_ns


def _recorded(
    path: Path, storage: list[Path], topic: str, types: tuple[str, ...]
) -> Iterator[tuple[Any, int]]:
    for reader in _readers(path, storage):
        if connections := [c for c in _connections(reader, types) if c.topic == topic]:
            with _reading(path):
                for connection, recorded_ns, raw in reader.messages(connections):
                    yield _TYPES.deserialize_cdr(raw, connection.msgtype), recorded_ns


def _read_encoder(path: Path, storage: list[Path], angles: AngleTopic) -> EncoderLog:
    encoder, topic = EncoderLog(angles.joint), absolute_topic(angles.name)
    for message, stamp_ns in _messages(path, storage, topic, (JOINT_STATE,)):
        encoder.add(message, stamp_ns)
    if encoder.problem:
        raise InputError(f"{path}: {topic}: {encoder.problem}")
    return encoder


def _choose_topic(path: Path, topics: list[str], wanted: str | None) -> str:
    if not topics:
        raise InputError(f"{path}: the bag holds no images")
    if len(topics) == 1 and not wanted:
        return topics[0]
    name = "/" + (wanted or RAW_IMAGE_TOPIC).lstrip("/")
    matches = [name] if name in topics else [topic for topic in topics if topic.endswith(name)]
    if len(matches) != 1:
        raise InputError(
            f"{path}: choose one of its image topics with --topic: {', '.join(topics)}"
        )
    return matches[0]


def _decode(where: str, message: Any, color: bool = False) -> np.ndarray:
    try:
        if message.__msgtype__ == IMAGE:
            return decode_message(message, color)
        return decode_file(message.data, color)
    except InputError as error:
        raise InputError(f"{where}: {error}") from error
