"""The work of `ssle collect`."""

import itertools
import math
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

import numpy as np
from tqdm import tqdm

from ssle_calib_ros.calibration.board import Board, parse_size
from ssle_cli.progress import say, write_keeping
from ssle_common.errors import InputError, WorkError
from ssle_common.files import make_folder, write_image, write_ply
from ssle_common.rig import load_optics
from ssle_common.sources import read_image
from ssle_ros.depth.carrier import load_depth_rig
from ssle_ros.reference.clouds import CLOUD_SUFFIXES, Cloud, read_cloud
from ssle_ros.reference.sets import partners
from ssle_ros.reference.stereo import calibrate_stereo, load_stereo
from ssle_ros.reference.writer import SetWriter, checked_scene

SIMULATED_BOARD, SIMULATED_POSES = Board(11, 8, 0.005), 10
Item = TypeVar("Item")


def snap_pair(output: Path, topic: str | None, zivid: str) -> None:
    from ssle_ros.reference.capture_node import open_cameras

    if (output / "depth").exists():
        raise InputError(
            f"{output}: is a set, and a snapped frame has no depth; choose another folder"
        )
    with open_cameras(topic, zivid) as cameras:
        image, cloud = cameras.capture()
    for folder in ("images", "clouds"):
        make_folder(output / folder)
    name = next(f"{n:04d}" for n in itertools.count() if not any(output.glob(f"*/{n:04d}.*")))
    write_ply(output / "clouds" / f"{name}.ply", cloud.points_m, cloud.colors)
    write_image(output / "images" / f"{name}.png", image)
    say(f"{output}: added {name}")


def write_stereo(images: Path, clouds: Path, rig_name: str, size: str, output: Path) -> None:
    # The Zivid measures the squares itself, so any size serves.
    optics, board = load_optics(rig_name), Board(*parse_size(size), 0.005)
    files = _progress(partners(images, clouds, CLOUD_SUFFIXES).items())
    captures = ((name, read_image(image), read_cloud(cloud)) for name, (image, cloud) in files)
    stereo = calibrate_stereo(captures, optics, board, say)
    write_keeping(output, stereo.yaml())
    say(
        f"{output}: the Zivid stands {1000 * math.hypot(*stereo.position_m):.1f} mm from the lens; "
        f"residual {1000 * stereo.residual_m:.2f} mm"
    )


def open_writer(output: Path, rig_name: str, stereo: Path) -> SetWriter:
    rig = load_depth_rig(rig_name)
    return SetWriter(output, rig, load_stereo(stereo, rig), say)


def step_through(
    writer: SetWriter,
    positions_m: dict[str, float],
    move_to: Callable[[float], None],
    capture: Callable[[], tuple[np.ndarray, Cloud]],
    settle_s: float,
) -> None:
    for name, position_m in _progress(positions_m.items()):
        move_to(position_m)
        time.sleep(settle_s)
        writer.add(name, *capture(), keep_cloud=True)
    _conclude(writer, len(positions_m))


def import_pairs(images: Path, clouds: Path, writer: SetWriter, scene: str | None) -> None:
    files = partners(images, clouds, CLOUD_SUFFIXES)
    units: dict[str, Path] = {}
    tried = 0
    for stem, (image_path, cloud_path) in _progress(files.items()):
        name = f"{checked_scene(scene)}_{stem.replace('_', '-')}" if scene else stem
        image, existing = read_image(image_path), writer.existing(name)
        if existing and not np.array_equal(image, read_image(existing)):
            raise InputError(f"{image_path}: is not {existing}; rename it, or give a new --scene")
        # A resumed import still reads the first cloud, for its units.
        if existing and units:
            continue
        cloud = read_cloud(cloud_path)
        if len(cloud.points_m):
            units[cloud.source_unit] = cloud_path
        if len(units) > 1:
            raise InputError(" but ".join(f"{path} is in {unit}" for unit, path in units.items()))
        if not existing:
            tried += 1
            writer.add(name, image, cloud, keep_cloud=False)
    _conclude(writer, tried)


def simulate_set(output: Path, rig_name: str, pairs: int, count: int, seed: int) -> None:
    """Scenes follow one another until there are enough pairs, since some may be left out."""
    from ssle_ros.sim.bench import SimulatedBench

    bench, prefix = SimulatedBench(rig := load_depth_rig(rig_name), seed), f"phantom{seed}-"
    boards = (("", *bench.capture_board(SIMULATED_BOARD, n)) for n in range(SIMULATED_POSES))
    if record := next(output.glob(f"stereo/{prefix}*.yaml"), None):
        stereo = load_stereo(record, rig)
    else:
        stereo = calibrate_stereo(boards, rig, SIMULATED_BOARD, lambda _: None)
    writer = SetWriter(output, rig, stereo, say)
    if not all(name.startswith(prefix) for name in writer.images):
        raise InputError(f"{output}: holds other frames than this seed's, and is left as it is")

    def missing() -> Iterator[tuple[str, float]]:
        positions_m = np.linspace(0, bench.travel_m, count).tolist()
        for number in range(2 * math.ceil(pairs / count)):
            bench.place_phantom(number)
            yield from writer.plan(f"{prefix}{number:03d}", positions_m).items()
        raise WorkError(
            f"{output}: only {len(writer.images)} pairs can be used; try another --seed"
        )

    places = missing()
    with tqdm(total=pairs, initial=len(writer.images), unit="pair", disable=None) as bar:
        while len(writer.images) < pairs:
            name, position_m = next(places)
            bench.move_to(position_m)
            writer.add(name, *bench.capture(), keep_cloud=False)
            bar.update(len(writer.images) - bar.n)
    _conclude(writer, len(writer.covered))


def _progress(items: Iterable[Item]) -> Iterable[Item]:
    return tqdm(items, unit="pair", delay=1, disable=None)


def _conclude(writer: SetWriter, tried: int) -> None:
    if added := len(writer.covered):
        share = f"{np.mean(writer.covered):.0%}"
        say(f"{writer.folder}: added {added} pairs, with depth on {share} of the scope's field")
    if added < tried:
        raise WorkError(f"{tried - added} pairs were left out; a repeat tries them again")
    if not tried:
        say(f"{writer.folder}: already holds these pairs, so nothing was added")
