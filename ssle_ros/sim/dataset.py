"""Simulated frames on disk: image files or a bag, with the truth and the rig file beside them."""

import json
import math
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ssle_calib_ros.raw_camera import raw_camera
from ssle_common.bags import check_sqlite_path, image_bag_writer
from ssle_common.errors import InputError
from ssle_common.files import make_folder, write_file, write_image
from ssle_common.frames import frame_name
from ssle_common.rig import Rig
from ssle_ros.reference.sets import start_set, write_depth
from ssle_ros.sim.scope import SimulatedFrame

BAG_START_NS, BAG_RATE_HZ = 1_700_000_000 * 10**9, 26


def write_set(
    folder: Path,
    rig: Rig,
    frames: Iterable[SimulatedFrame],
    bag: str | None,
    names: Sequence[str] | None = None,
    unrelated: bool = False,
) -> None:
    """`folder` must be new or empty. `bag` is "mcap" or "sqlite3", or None for image files."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder}: exists and is not an empty folder; it is left as it is")
    if bag == "sqlite3":
        check_sqlite_path(folder)
    make_folder(folder)
    truth: dict[str, Any] = {}
    with ExitStack() as stack:
        if bag:
            folder.rmdir()  # The bag's writer insists on making it.
            write_bag = stack.enter_context(image_bag_writer(folder, bag))
        else:
            make_folder(folder / "images")
        start_set(folder, rig, unrelated)
        for index, frame in enumerate(frames):
            name = names[index] if names else frame_name(index)
            truth[name] = _truth(rig, frame)
            if bag:
                truth[name]["stamp_ns"] = stamp_ns = BAG_START_NS + index * 10**9 // BAG_RATE_HZ
                write_bag(frame.image, stamp_ns)
            else:
                write_image(folder / "images" / f"{name}.png", frame.image)
            write_depth(folder, name, frame.depth_m)
    write_file(folder / "truth.json", json.dumps(truth, indent=1).encode())


def _truth(rig: Rig, frame: SimulatedFrame) -> dict[str, Any]:
    K = raw_camera(rig.lens, frame.pose).K
    moved = (
        {} if frame.T_world_camera is None else {"T_world_optical": frame.T_world_camera.tolist()}
    )
    return moved | {
        "center": frame.pose.boundary.center_px,
        "radius": frame.pose.boundary.radius_px,
        "notch_angle_deg": math.degrees(frame.pose.notch_angle_rad) % 360,
        "focal_px": K[0, 0],
        "principal_point": K[:2, 2].tolist(),
        "xi": rig.lens.division_xi,
    }
