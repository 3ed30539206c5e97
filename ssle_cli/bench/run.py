"""Making the frames, running each part in a fresh process, and printing the table."""

import json
import multiprocessing
import os
import platform
import re
import signal
import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import cv2

from ssle_cli.bench import commands, peers
from ssle_cli.bench.job import Job, Row
from ssle_cli.bench.ros_graph import time_graph
from ssle_cli.bench.stages import time_stages
from ssle_cli.progress import say
from ssle_common.environment import end_with_parent, prepare_process
from ssle_common.errors import WorkError
from ssle_ros.depth.carrier import load_depth_rig

SIZES, PEER_SIZE = ("720x540", "1440x1080", "2448x2048"), "1440x1080"


def run_bench(
    job: Job, parts: list[str], sizes: list[str] | None, seed: int, as_json: bool
) -> None:
    """With no `sizes`, on the job's own frames; with None, in the usual three."""
    load_depth_rig(job.rig)
    job = replace(job, rig=job.rig if job.rig == "reference" else str(Path(job.rig).resolve()))
    say(_machine())
    chosen = SIZES if sizes is None else sizes
    for size in chosen or [""]:
        with tempfile.TemporaryDirectory(prefix="ssle_bench_") as name:
            folder = Path(name)
            simulate = ["simulate", "--rig", job.rig, "--size", size, "--seed", str(seed)]
            if size:
                sweep = f"--frames {commands.FRAMES} --sweep 100 --turn-deg 3 -o frames"
                commands.run_command([*simulate, *sweep.split()], folder)
                job = replace(job, frames=folder / "frames")
            # The peers' input does not grow with the frame.
            skipped = {"peers"} if PEER_SIZE in chosen and size != PEER_SIZE else set()
            rows = _rows(job, {*parts} - skipped, simulate, folder)
            _print(size or str(job.frames), job, _told(rows), as_json)


def _rows(job: Job, parts: set[str], simulate: list[str], folder: Path) -> Iterator[Row | str]:
    if "stages" in parts:
        yield from _in_process(time_stages, job)
    if "commands" in parts:
        yield from commands.time_commands(job, simulate, folder)
    optional = [time_graph] if "graph" in parts else []
    for subject in [*optional, *(peers.subjects(folder) if "peers" in parts else ())]:
        try:
            yield from _in_process(subject, job)
        except (ModuleNotFoundError, WorkError) as error:
            yield f"a part is left out: {error}"


def _in_process(subject: Callable[[Job], list[Row]], job: Job) -> list[Row]:
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, _start_worker, (job.threads,)) as pool:
        return pool.submit(subject, job).result()


def _start_worker(threads: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    end_with_parent()
    prepare_process()
    cv2.setNumThreads(threads)


def _told(results: Iterable[Row | str]) -> Iterator[Row]:
    for result in results:
        if isinstance(result, Row):
            yield result
        else:
            say(result)


def _print(name: str, job: Job, rows: Iterable[Row], as_json: bool) -> None:
    if as_json:
        stages = {
            row.name: {
                "p50_ms": row.p50_ms,
                "p99_ms": row.p99_ms,
                "memory_mb": row.memory_mb,
                **row.more,
            }
            for row in rows
        }
        print(json.dumps({"input": name, "threads": job.threads, "stages": stages}), flush=True)
        return
    for index, row in enumerate(rows):
        if not index:
            print(f"{name:<42}{'p50 ms':>10}{'p99 ms':>10}{'MB':>7}")
        more = "".join(f"  {key} {value}" for key, value in row.more.items())
        figures = f"{row.p50_ms:10.2f}{row.p99_ms:10.2f}{row.memory_mb or '':>7}"
        print(f"  {row.name:<40}{figures}{more}", flush=True)


def _machine() -> str:
    named = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{len(os.sched_getaffinity(0))} cores of {named[1] if named else platform.machine()}"
