"""Writing rosbags that `ros2 bag play` opens, without ROS."""

import signal
import sqlite3
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from rosbags import interfaces
from rosbags.rosbag2 import StoragePlugin, Writer

from ssle_common.bags.reader import check_sqlite_path
from ssle_common.errors import WorkError
from ssle_common.files import make_empty_folder
from ssle_common.interrupts import caught
from ssle_common.names import STATIC_TF_TOPIC, full_topic
from ssle_common.ros.records import TYPES, serialised

Write = Callable[[str, int, Any], None]
"""Takes a topic, absolute or below our namespace, the time in nanoseconds, and a record."""

# Without this in the bag, a player offers /tf_static in a way that no TF listener accepts.
_LATCHED = interfaces.Qos(
    history=interfaces.QosHistory.KEEP_LAST,
    depth=1,
    reliability=interfaces.QosReliability.RELIABLE,
    durability=interfaces.QosDurability.TRANSIENT_LOCAL,
    deadline=interfaces.QosTime(0, 0),
    lifespan=interfaces.QosTime(0, 0),
    liveliness=interfaces.QosLiveliness.AUTOMATIC,
    liveliness_lease_duration=interfaces.QosTime(0, 0),
    avoid_ros_namespace_conventions=False,
)


@contextmanager
def bag_writer(path: Path, storage: str) -> Iterator[Write]:
    """A bag of `storage` "mcap" or "sqlite3", in a folder that is new or empty.

    After an error or Ctrl-C it still opens, with what has been written.
    """
    if storage == "sqlite3":
        check_sqlite_path(path)
    make_empty_folder(path)
    connections: dict[str, interfaces.Connection] = {}

    def write(topic: str, time_ns: int, record: Any) -> None:
        if stops:
            sys.exit(128 + stops[0])
        if topic not in connections:
            qos = [_LATCHED] if topic == STATIC_TF_TOPIC else []
            connections[topic] = writer.add_connection(
                full_topic(topic), record.__msgtype__, typestore=TYPES, offered_qos_profiles=qos
            )
        writer.write(connections[topic], time_ns, serialised(record))

    try:
        with caught(signal.SIGINT) as stops:
            (folder := path.resolve()).rmdir()  # The writer insists on making it.
            writer = Writer(folder, version=8, storage_plugin=StoragePlugin[storage.upper()])
            writer.open()
            with closing(writer):
                yield write
    except (OSError, sqlite3.Error) as error:
        raise WorkError(f"{path}: cannot write the bag: {error}") from error
