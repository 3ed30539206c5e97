"""Reading rosbags (mcap and sqlite3), without ROS."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.rosbag2 import Reader

from ssle_common.bags import cut_mcap, cut_sqlite
from ssle_common.decoding import decode_message
from ssle_common.errors import InputError
from ssle_common.frames import AngleTopic, Frame, FrameSource, frame_name, stamp_of
from ssle_common.names import RAW_IMAGE_TOPIC, absolute_topic, full_topic
from ssle_common.robot.encoder import EncoderLog
from ssle_common.ros.records import TYPES
from ssle_common.yaml_files import read_yaml

IMAGES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
MAX_METADATA_BYTES = 2**20
RESULTS = (full_topic("depth/"), full_topic("rectified/"))
JOINT_STATE, TF_MESSAGE = "sensor_msgs/msg/JointState", "tf2_msgs/msg/TFMessage"


@dataclass(frozen=True)
class Recorded:
    topic: str
    time_ns: int
    """When the recorder received it."""
    message: Any

    @property
    def stamp_ns(self) -> int:
        """Its header's, or the time of its recording if that is zero."""
        return stamp_of(self.message) or self.time_ns


class Bag:
    """The bag at `path`, whose storage files are given in order. All raise `InputError`."""

    def __init__(self, path: Path, storage: list[Path]) -> None:
        self.path = path
        storage, notices = _listed(path, storage)
        for file in storage:
            if file.suffix == ".db3":
                check_sqlite_path(file)
        with self._reading():
            cut: dict[Path, Any] = {f: cut_mcap.CutMcap(f) for f in storage if cut_mcap.is_cut(f)}
            cut |= {f: cut_sqlite.CutSqlite(f) for f in storage if cut_sqlite.is_cut(f)}
        self._storage = [cut.get(f, f) for f in storage if f not in cut or cut[f].size]
        notices += [f"{file.name} was cut off; what it holds is used" for file in cut]
        self._notice, self._cut = f"{path}: {'; '.join(notices)}" if notices else None, bool(cut)
        self.counts: Counter[tuple[str, str]] = Counter()
        """Of the messages, by topic and type."""
        starts_ns = []
        for reader, connections in self._readers():
            starts_ns.append(reader.start_time)
            for connection in connections:
                self.counts[str(connection.topic), str(connection.msgtype)] += connection.msgcount
        self.start_ns = min(starts_ns, default=0)

    def topics(self, *kinds: str) -> dict[str, int]:
        """Those that hold messages of these types, with their counts."""
        return {topic: n for (topic, kind), n in sorted(self.counts.items()) if n and kind in kinds}

    def read(self, topics: Collection[str], start_s: float = 0.0) -> Iterator[Recorded]:
        """In the order of their recording, from this long after the bag's start."""
        start_ns = self.start_ns + round(start_s * 1e9) if start_s else None
        for reader, connections in self._readers() if topics else ():
            if chosen := [c for c in connections if c.topic in topics]:
                with self._reading():
                    for connection, time_ns, raw in reader.messages(chosen, start_ns):
                        message = TYPES.deserialize_cdr(raw, connection.msgtype)
                        yield Recorded(connection.topic, time_ns, message)

    def images(self, topic: str | None, angles: AngleTopic | None) -> FrameSource:
        counts = self.topics(*IMAGES)
        if self._cut and not counts:
            raise InputError(f"{self.path}: the bag was cut off before its first image")
        chosen = _choose_topic(self.path, [*counts], topic)
        encoder = self._encoder(angles) if angles else EncoderLog()

        def frames(start_s: float = 0.0) -> Iterator[Frame]:
            for index, image in enumerate(self.read([chosen], start_s)):
                name, stamp_ns = frame_name(index), image.stamp_ns
                load = partial(_decode, f"{self.path}: frame {name}", image.message)
                yield Frame(name, load, stamp_ns, encoder.at(stamp_ns), image.time_ns)

        return FrameSource(
            self.path, frames, counts[chosen], is_sequence=True, bag=self, notice=self._notice
        )

    def _encoder(self, angles: AngleTopic) -> EncoderLog:
        encoder, topic = EncoderLog(angles.joint), absolute_topic(angles.name)
        for sample in self.read(self.topics(JOINT_STATE).keys() & {topic}):
            encoder.add(sample.message, sample.stamp_ns)
        if encoder.problem:
            raise InputError(f"{self.path}: {topic}: {encoder.problem}")
        return encoder

    def _readers(self) -> Iterator[tuple[Any, list[Any]]]:
        # rosbags silently skips topics whose QoS differs between the metadata and the storage, so
        # only the storage's own are used. The metadata serves just to say how to unpack it.
        with self._reading():
            metadata = self.path / "metadata.yaml"
            compressed = metadata.is_file() and b"zstd" in metadata.read_bytes()
            for part in [self.path] if compressed else self._storage:
                if isinstance(part, cut_sqlite.CutSqlite):
                    yield part, part.connections
                    continue
                with Reader(part) as reader:
                    files: list[Any] = getattr(reader.storage, "storages", [reader])
                    yield reader, [c for file in files for c in file.connections]

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Damage surfaces as any error of SQLite, zstd or the parsers.
            reason = " ".join(str(error).split())
            raise InputError(f"{self.path}: not a readable rosbag: {reason}") from error


def _listed(folder: Path, found: list[Path]) -> tuple[list[Path], list[str]]:
    """The files that the metadata names, and notices of the rest. A killed recorder leaves none."""
    try:
        metadata = read_yaml(folder / "metadata.yaml", MAX_METADATA_BYTES)
        names = [
            Path(n).name for n in metadata["rosbag2_bagfile_information"]["relative_file_paths"]
        ]
    except (InputError, LookupError, TypeError):
        return found, []
    if not (listed := [file for file in found if file.name in names]):  # They were renamed.
        return found, []
    notices = [f"{name} is missing" for name in names if folder / name not in found]
    notices += [f"{f.name} is no part of it, and is left out" for f in found if f not in listed]
    return listed, notices


def check_sqlite_path(path: Path) -> None:
    """rosbags hands the path to SQLite as a URI, unescaped, which would open some other file."""
    if re.search(r"[#?]|%[0-9a-f]{2}", str(path), re.IGNORECASE):
        raise InputError(f"{path}: the path of a sqlite3 bag cannot hold #, ? or %; rename it")


def _choose_topic(path: Path, topics: list[str], wanted: str | None) -> str:
    if not topics:
        raise InputError(f"{path}: the bag holds no images")
    if not wanted and all(topic.startswith(RESULTS) for topic in topics):
        raise InputError(f"{path}: the bag holds results, and no raw images: give the recording")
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
        return decode_message(message, color)
    except InputError as error:
        raise InputError(f"{where}: {error}") from error
