"""Starting ROS in a process, spinning its nodes, and ending it."""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import NoReturn

import cv2
import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions

from ssle_common.environment import dds_environment
from ssle_common.errors import InputError, WorkError, exit_status
from ssle_common.ros.node import SsleNode


def start_ros(arguments: list[str]) -> None:
    """With our DDS profile, and without rclpy's signal handlers, which race with shutdown."""
    os.environ.update(dds_environment())
    try:
        rclpy.init(args=arguments, signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        raise InputError(f"ROS cannot start: {str(error).split(', at ')[0]}") from error


@contextmanager
def command_node(name: str) -> Iterator[tuple[SsleNode, SingleThreadedExecutor]]:
    """For a command that listens for a while."""
    start_ros([])
    try:
        node, executor = SsleNode(name), SingleThreadedExecutor()
        executor.add_node(node)
        yield node, executor
        node.close()
    finally:
        rclpy.try_shutdown()


def run_nodes(creators: list[Callable[[], SsleNode]]) -> NoReturn:
    """Spin each node on a thread of its own until SIGINT or SIGTERM, then end the process."""
    stops: list[int] = []
    nodes: list[SsleNode] = []

    def spin(node: SsleNode) -> None:
        try:
            executor = SingleThreadedExecutor()
            executor.add_node(node)
            while not stops:
                executor.spin_once(timeout_sec=0.1)
        finally:
            stops.append(0)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _: stops.append(received))
    # Each node has about one core, and OpenCV's workers would only compete for it.
    cv2.setNumThreads(1)
    status = 0
    try:
        start_ros(sys.argv)
        with ExitStack() as closing, ThreadPoolExecutor(len(creators)) as pool:
            for create in creators:
                nodes.append(node := create())
                closing.callback(node.close)
            for spinning in [pool.submit(spin, node) for node in nodes]:
                spinning.result()
    except (InputError, WorkError) as error:
        status = exit_status(error)
    rclpy.try_shutdown()
    sys.stderr.flush()
    # A camera's thread may be deep in a decoder or in torch, which a normal exit would wait for.
    os._exit(status)
