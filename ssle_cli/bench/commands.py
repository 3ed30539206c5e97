"""Whole commands, start-up and files included."""

import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from ssle_cli.bench.job import Job, Row, peak_mb
from ssle_common.environment import end_with_parent
from ssle_common.errors import WorkError

SSLE = [sys.executable, "-Pc", "from ssle_cli.main import ssle; ssle()"]
FRAMES, MANY_FRAMES, BOARD_PAIRS, ARM_FRAMES = 12, 120, 9, 16
RUNS, BUDGET_S = 5, 3.0
BOARD = "--board 11x8 --square-mm 5"


def run_command(words: list[str], folder: Path) -> tuple[float, float]:
    """Its seconds and its peak memory. Raises `WorkError`."""
    with tempfile.TemporaryFile() as errors:
        start_s, memory_mb = time.perf_counter(), 0.0
        process = subprocess.Popen(
            [*SSLE, *words],
            cwd=folder,
            stdout=subprocess.DEVNULL,
            stderr=errors,
            preexec_fn=end_with_parent,
        )
        while process.poll() is None:
            memory_mb = max(memory_mb, peak_mb(process.pid))
            time.sleep(0.005)
        if process.returncode:
            errors.seek(0)
            cause = errors.read().decode(errors="replace").strip().rpartition("ssle: ")[2]
            raise WorkError(cause or f"ssle {words[0]} has failed")
    return time.perf_counter() - start_s, memory_mb


def time_commands(job: Job, simulate: list[str], folder: Path) -> Iterator[Row | str]:
    """Beside the frames that `simulate` has made. A command that fails gives its cause."""
    images = sorted((job.frames / "images").iterdir())
    shutil.copy(images[0], folder / "one.png")
    (folder / "many").mkdir()
    for index in range(MANY_FRAMES):
        (folder / f"many/{index}.png").hardlink_to(images[index % len(images)])
    rig, frames = f"--rig {job.frames.name}/rig.yaml", job.frames.name
    commands = {
        "--help": ["--help"],
        f"simulate, {BOARD_PAIRS} board pairs": [
            *simulate,
            *f"{BOARD} --frames {BOARD_PAIRS} -o pairs".split(),
        ],
        f"simulate, {ARM_FRAMES} frames on a UR5": [
            *simulate,
            *f"{BOARD} --frames {ARM_FRAMES} --ur5 head -o arm".split(),
        ],
        f"simulate, a bag of {FRAMES}": [
            *simulate,
            *f"--frames {FRAMES} --bag mcap -o bag".split(),
        ],
    }
    lines = {
        f"track, {MANY_FRAMES} images": "track many",
        "depth, 1 image": f"depth one.png {rig} -o out",
        f"depth, {MANY_FRAMES} images": f"depth many {rig} -o out",
        f"depth --bag, {FRAMES} frames": f"depth bag {rig} --bag mcap -o out",
        f"reconstruct, {FRAMES} images": f"reconstruct {frames} {rig} -o out/cloud.ply",
        f"calibrate, {BOARD_PAIRS} pairs": f"calibrate pairs {BOARD} -o out/rig.yaml",
        f"handeye, {ARM_FRAMES} frames": f"handeye arm {rig} {BOARD} -o out/arm.calib",
        "mask contrast, 1 image": "mask contrast one.png",
        "doctor, a bag": f"doctor bag {rig}",
    }
    for name, words in (commands | {name: line.split() for name, line in lines.items()}).items():
        runs: list[tuple[float, float]] = []
        try:
            while (
                len(runs) < (1 if words[0] == "simulate" else RUNS)
                and sum(s for s, _ in runs) < BUDGET_S
            ):
                shutil.rmtree(folder / "out", ignore_errors=True)
                runs.append(run_command(words, folder))
        except WorkError as error:
            yield f"ssle {name} is left out: {error}"
        else:
            yield Row.of(
                f"ssle {name}", [s for s, _ in runs], max(mb for _, mb in runs), runs=len(runs)
            )
