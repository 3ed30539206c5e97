"""`ssle demo`: the real node graph on the simulated scope, measured from outside."""

import os
import signal
import sys
import time
from pathlib import Path

import numpy as np
from tqdm import tqdm

from ssle_cli.demo.monitor_node import MonitorNode, Observations
from ssle_cli.graph.plan import Request, plan_graph
from ssle_cli.graph.processes import Graph
from ssle_common.environment import has_display
from ssle_common.errors import WorkError
from ssle_common.files import make_folder, write_ply
from ssle_common.ros.process import command_node

START_TIMEOUT_S, FUSION_TIMEOUT_S = 180.0, 60.0
FUSED_KEYFRAMES = 4


def run_demo(output: Path, seconds: float, seed: int | None, view: bool) -> None:
    make_folder(output)
    # Simulated depth must not reach a robot elsewhere on the network.
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    plan = plan_graph(Request("sim", reconstruct=True, view=view))
    screenshot = output / "view.png" if view and not has_display() else None
    if screenshot:
        plan.nodes["view"]["screenshot"] = str(screenshot)
    if seed is not None:
        plan.nodes["camera"]["sim_seed"] = seed
    with Graph(plan) as graph, command_node(MonitorNode) as monitor:
        _wait_for_clouds(graph, monitor)
        seen = _observe(graph, monitor, seconds)
        _wait_for_fusion(graph, monitor)
    if graph.interrupted:
        sys.exit(128 + signal.SIGINT)
    if seen.last is None or len(seen.receipts_s) < 2 or not sum(seen.point_counts):
        raise WorkError("the nodes ran, but published no points")

    rate_hz = (len(seen.receipts_s) - 1) / (seen.receipts_s[-1] - seen.receipts_s[0])
    p50_ms, p95_ms = 1000 * np.percentile(seen.latencies_s, (50, 95))
    error_mm = 1000 * sum(seen.error_sums_m) / sum(seen.point_counts)
    print(f"Rate     {rate_hz:.1f} clouds a second, from simulated 1440x1080 frames")
    print(f"Latency  {p50_ms:.1f} ms median, {p95_ms:.1f} ms p95, from stamp to cloud received")
    print(f"Error    {error_mm:.2f} mm mean, over {np.mean(seen.point_counts):.0f} points a cloud")
    if monitor.fused:
        write_ply(fused := output / "fused.ply", *monitor.fused)
        count = len(monitor.fused[0])
        print(f"Fused    {count} points from {_keyframes(monitor)} keyframes, in {fused}")
    else:
        print(f"Fused    nothing: {monitor.fusion_status.message}")

    from ssle_cli.demo.picture import write_picture  # Matplotlib loads slowly.

    points_m = seen.last.points_m
    write_ply(output / "cloud.ply", points_m[np.isfinite(points_m[..., 2])])
    write_picture(output / "demo.png", seen.last.image, points_m, seen.last.truth_m)
    print(f"Wrote    {output / 'demo.png'} and {output / 'cloud.ply'}")
    if screenshot:
        print(f"View     there is no display, so it is in {screenshot}")


def _wait_for_clouds(graph: Graph, monitor: MonitorNode) -> None:
    deadline_s = time.monotonic() + START_TIMEOUT_S
    while graph.running() and not (monitor.camera_ready and monitor.observations.last):
        monitor.spin()
        monitor.check_alone()
        if time.monotonic() > deadline_s:
            raise WorkError(f"no cloud arrived in {START_TIMEOUT_S:.0f} s")


def _wait_for_fusion(graph: Graph, monitor: MonitorNode) -> None:
    deadline_s = time.monotonic() + FUSION_TIMEOUT_S
    while graph.running() and time.monotonic() < deadline_s:
        if monitor.fused and _keyframes(monitor) >= FUSED_KEYFRAMES:
            return
        monitor.spin()


def _keyframes(monitor: MonitorNode) -> int:
    return next((int(v.value) for v in monitor.fusion_status.values if v.key == "keyframes"), 1)


def _observe(graph: Graph, monitor: MonitorNode, seconds: float) -> Observations:
    monitor.observations, start_s = Observations(), time.monotonic()
    style = "{l_bar}{bar}"
    with tqdm(desc="measuring", total=seconds, bar_format=style, disable=None, leave=False) as bar:
        while graph.running() and (elapsed_s := time.monotonic() - start_s) < seconds:
            monitor.spin()
            bar.update(elapsed_s - bar.n)
    return monitor.observations
