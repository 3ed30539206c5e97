"""The running nodes, timed from outside: a frame's publication to the receipt of its cloud."""

import os
import time
from functools import partial

from ssle_cli.bench.job import Job, Row, peak_mb
from ssle_cli.graph.plan import Request, plan_graph
from ssle_cli.graph.processes import Graph
from ssle_common import names
from ssle_common.errors import WorkError
from ssle_common.frames import stamp_of
from ssle_common.ros import records

CASES = ((26, False), (60, False), (60, True), (200, False))
"""Frames a second, and whether the nodes share a process. The last finds their highest rate."""
DOMAIN = "97"
START_S, SETTLE_S = 600.0, 1.0
"""The first allows for building an engine."""


def time_graph(job: Job) -> list[Row]:
    # Simulated depth must not reach a robot, elsewhere or here.
    os.environ |= {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "ROS_DOMAIN_ID": DOMAIN}
    return [_time_case(job, *case) for case in CASES]


def _time_case(job: Job, rate_hz: int, one_process: bool) -> Row:
    from ssle_common.ros.messages import ros_type
    from ssle_common.ros.node import QUEUE, SsleNode
    from ssle_common.ros.process import command_node

    plan, images = plan_graph(Request("topic", job.rig, backend=job.backend)), job.images()
    plan.nodes["depth"]["threads"] = job.threads
    arrivals: list[tuple[int, float]] = []
    with Graph(plan, one_process) as graph, command_node(partial(SsleNode, "bench")) as node:

        def on_cloud(content: bytes) -> None:
            stamp_ns = stamp_of(records.TYPES.deserialize_cdr(content, kind))
            arrivals.append((stamp_ns, (time.time_ns() - stamp_ns) / 1e9))

        def send(count: int) -> None:
            start_s = time.monotonic()
            for index in range(1, count + 1):
                header = records.header(time.time_ns(), names.CAMERA_FRAME)
                node.send({names.RAW_IMAGE_TOPIC: partial(records.image, next(images), header)})
                node.health.record(0.0)
                while (left_s := start_s + index / rate_hz - time.monotonic()) > 0:
                    node.executor.spin_once(timeout_sec=left_s)
                node.executor.spin_once(timeout_sec=0)
            if not graph.running():
                raise WorkError("the benchmark was interrupted")

        kind = records.PointCloud2.__msgtype__
        node.advertise(names.RAW_IMAGE_TOPIC, records.Image)
        node.create_subscription(ros_type(kind), names.POINTS_TOPIC, on_cloud, QUEUE, raw=True)
        ours = [*map(names.full_topic, (names.RAW_IMAGE_TOPIC, names.POINTS_TOPIC))]
        deadline_s = time.monotonic() + START_S
        while not arrivals:
            if max(map(node.count_publishers, ours)) > 1:
                raise WorkError(f"other ssle nodes run in the ROS domain {DOMAIN}")
            send(1)
            if time.monotonic() > deadline_s:
                raise WorkError("the nodes publish no cloud")
        send(round(SETTLE_S * rate_hz))
        start_ns = time.time_ns()
        send(max(job.repeats, 3 * rate_hz))
        end_ns = time.time_ns()
        send(round(0.2 * rate_hz))
        memory_mb = sum(map(peak_mb, graph.pids))
    latencies_s = [latency_s for stamp_ns, latency_s in arrivals if start_ns <= stamp_ns < end_ns]
    name = f"graph at {rate_hz} Hz{', one process' * one_process}"
    return Row.of(
        name, latencies_s, memory_mb, rate_hz=round(len(latencies_s) * 1e9 / (end_ns - start_ns), 1)
    )
