"""`ssle simulate`."""

import math
import re
import sys
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from tqdm import tqdm

from ssle_calib_ros.calibration.board import Board
from ssle_common.errors import InputError
from ssle_common.rig import load_rig
from ssle_ros.sim.dataset import write_set
from ssle_ros.sim.ride import Ride
from ssle_ros.sim.rigs import random_rig
from ssle_ros.sim.scope import SimulatedFrame, SimulatedScope

SIDES_PX = range(128, 4097)
BAG_TURN_DEG = 3.0


def write_simulation(
    output: Path,
    count: int,
    rig_name: str,
    seed: int,
    bag: str | None,
    turn_deg: float | None,
    sweep_frames: int | None,
    white: bool,
    size: str,
    range_m: tuple[float, float] | None,
    device: str,
    board: Board | None,
    held: str | None,
) -> None:
    rng = np.random.default_rng(seed)
    rig = random_rig(rng) if rig_name == "random" else load_rig(rig_name)
    size_px = _size_px(size)
    if held and turn_deg is not None:
        raise InputError("on the UR5 the scope turns to and fro by itself, and takes no --turn-deg")
    if turn_deg is None and (held or bag or sweep_frames):
        turn_deg = 0.0 if sweep_frames else BAG_TURN_DEG

    def scope(scene_seed: int) -> SimulatedScope:
        made = SimulatedScope(rig, scene_seed, size_px, range_m, device)
        if white:
            made.use_white_light()
        return made

    names, ride = None, None
    frames: Iterable[SimulatedFrame]
    if held:
        bag, ride = bag or "mcap", Ride(scope(seed), held, sweep_frames or count, board)
        frames = map(ride.frame, range(count))
    elif board:
        if turn_deg is not None or range_m or white:
            raise InputError(
                "--board goes with none of --bag, --turn-deg, --sweep, --white and --range-mm"
            )
        names = [f"{index:03d}_{light}" for index in range(count) for light in ("board", "stripes")]
        frames, count = scope(seed).calibration_frames(board, count), 2 * count
    elif turn_deg is None:
        frames = (scope(int(rng.integers(2**31))).frame() for _ in range(count))
    else:
        moving = scope(seed)
        loop = moving.sweep()
        poses = (loop(math.tau * n / sweep_frames) if sweep_frames else None for n in range(count))
        frames = (moving.frame(n * math.radians(turn_deg), T) for n, T in enumerate(poses))
    frames = tqdm(frames, total=count, unit="frame", delay=1, disable=None)
    write_set(output, rig, frames, bag, names, turn_deg is None and not board, ride)
    print(f"{output}: {count} frames, their truth and rig.yaml", file=sys.stderr)


def _size_px(size: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,5})[x×](\d{1,5})", size.lower())
    if not match or any(int(side) not in SIDES_PX for side in match.groups()):
        raise InputError(
            f"--size must be like 1440x1080, each from {SIDES_PX[0]} to {SIDES_PX[-1]}"
        )
    return int(match[1]), int(match[2])
