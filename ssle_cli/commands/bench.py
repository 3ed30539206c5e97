"""`ssle bench`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ssle_cli.commands.options import BackendName, Json, RigName, Seed, Topic
from ssle_common.errors import InputError
from ssle_common.extras import need
from ssle_ros.depth.backends.backend import AUTO


class Part(StrEnum):
    stages = "stages"
    commands = "commands"
    graph = "graph"
    peers = "peers"


def bench(
    input_path: Annotated[
        Path | None, Argument(metavar="[INPUT]", help="Default: simulated frames in three sizes.")
    ] = None,
    rig: RigName = None,
    topic: Topic = None,
    only: Annotated[
        list[Part] | None, Option(help="Repeatable. Default: all; for INPUT, the stages.")
    ] = None,
    size: Annotated[
        list[str] | None, Option(metavar="WxH", help="Of the simulated frames; repeatable.")
    ] = None,
    seed: Seed = 71,
    repeats: Annotated[int, Option(min=1, max=100_000, help="Frames to time.")] = 200,
    threads: Annotated[int, Option(min=1, max=64, help="For our network and each peer.")] = 1,
    backend: BackendName = None,
    as_json: Json = False,
) -> None:
    """Time the stages, the Python API, the commands and the ROS graph, and other methods."""
    if input_path is None:
        need("sim")
    elif not rig:
        raise InputError("bench needs a calibration for INPUT: give --rig FILE, or --rig reference")
    elif size or Part.commands in (only or ()):
        raise InputError("--size and the commands' part are for simulated frames, not for INPUT")
    from ssle_cli.bench.job import Job
    from ssle_cli.bench.run import run_bench

    parts = [part.value for part in only or ([Part.stages] if input_path else Part)]
    job = Job(input_path or Path(), topic, rig or "reference", repeats, threads, backend or AUTO)
    run_bench(job, parts, [] if input_path else size or None, seed, as_json)
