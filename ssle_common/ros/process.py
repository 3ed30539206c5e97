"""Starting ROS in a process, spinning its nodes, and ending it."""

import fcntl
import os
import signal
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NoReturn, TypeVar

import cv2
import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from ssle_common.environment import dds_environment
from ssle_common.errors import InputError, WorkError, exit_status
from ssle_common.interrupts import caught
from ssle_common.ros.node import SsleNode

AnyNode = TypeVar("AnyNode", bound=Node)
SEGMENT_BYTES = 64 * 2**20
"""As in config/fastdds.xml."""


def start_ros(arguments: list[str]) -> None:
    """With our DDS profile, and without rclpy's signal handlers, which race with shutdown."""
    os.environ.update(dds_environment())
    free_dead_segments(Path("/dev/shm"))
    try:
        rclpy.init(args=arguments, signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        raise InputError(f"ROS cannot start: {str(error).split(', at ')[0]}") from error


def free_dead_segments(folder: Path) -> None:
    """A killed node leaves its shared memory behind, so restarts would fill the machine's.

    Fast DDS locks `SEGMENT_el` before it makes a segment, and for as long as its process lives.
    Unlike `fastdds shm clean`, this touches only this user's segments of our profile's size.
    """
    for lock in folder.glob("fast*_el"):
        segment = lock.with_name(lock.name.removesuffix("_el"))
        with suppress(OSError):
            status = segment.stat()
            if status.st_uid == os.getuid() and status.st_size // SEGMENT_BYTES == 1:
                with lock.open("rb") as file:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    segment.unlink()
                    lock.unlink()


@contextmanager
def command_node(create: Callable[[], AnyNode]) -> Iterator[AnyNode]:
    """For a command that listens for a while, by spinning the node's `executor` itself."""
    start_ros([])
    try:
        node, executor = create(), SingleThreadedExecutor()
        executor.add_node(node)
        yield node
        node.destroy_node()
    finally:
        rclpy.try_shutdown()


def run_nodes(creators: list[Callable[[], SsleNode]]) -> NoReturn:
    """Spin each node on a thread of its own until SIGINT or SIGTERM, then end the process."""
    # Each node has about one core, and OpenCV's workers would only compete for it.
    cv2.setNumThreads(1)
    status, nodes = 0, []
    with ExitStack() as handlers:
        try:
            start_ros(sys.argv)
            with ExitStack() as closing, ThreadPoolExecutor(len(creators)) as pool:
                for create in creators:
                    nodes.append(node := create())
                    closing.callback(node.close)
                    node.check_parameters()
                # Until here a signal ends the process at once, even while an engine is built.
                stops = handlers.enter_context(caught(signal.SIGINT, signal.SIGTERM))
                for spinning in [pool.submit(_spin, node, stops) for node in nodes]:
                    spinning.result()
        except (InputError, WorkError) as error:
            status = exit_status(error)
        rclpy.try_shutdown()
        sys.stderr.flush()
        # A camera's thread may be deep in a decoder or in torch, which a normal exit would await.
        os._exit(status)


def _spin(node: SsleNode, stops: list[int]) -> None:
    try:
        executor = SingleThreadedExecutor()
        executor.add_node(node)
        while not stops:
            executor.spin_once(timeout_sec=0.1)
    finally:
        stops.append(0)
