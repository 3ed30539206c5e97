"""Simulated frames on disk: image files or a bag, with the truth and the rig file beside them."""

import json
import math
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ssle_calib_ros.raw_camera import raw_camera
from ssle_common.bags.writer import Write, bag_writer
from ssle_common.files import make_empty_folder, make_folder, write_file, write_image
from ssle_common.frames import frame_name
from ssle_common.names import BASE_FRAME, CAMERA_FRAME, RAW_IMAGE_TOPIC, STATIC_TF_TOPIC
from ssle_common.rig import Rig
from ssle_common.robot.handeye_file import mount_yaml
from ssle_common.ros import records
from ssle_ros.reference.sets import start_set, write_depth
from ssle_ros.sim.ride import LOOP_S, Ride, arm_records
from ssle_ros.sim.scope import SimulatedFrame

BAG_START_NS, BAG_RATE_HZ = 1_700_000_000 * 10**9, 26
ARM_STEP_NS = 8_000_000


def write_set(
    folder: Path,
    rig: Rig,
    frames: Iterable[SimulatedFrame],
    bag: str | None,
    names: Sequence[str] | None = None,
    unrelated: bool = False,
    ride: Ride | None = None,
) -> None:
    """`folder` must be new or empty. `bag` is "mcap" or "sqlite3", or None for image files.

    With a `ride`, whose frames these are, the bag also holds the arm's motion.
    """
    truth: dict[str, Any] = {}
    with ExitStack() as stack:
        if bag:
            write = stack.enter_context(bag_writer(folder, bag))
        else:
            make_empty_folder(folder)
            make_folder(folder / "images")
        start_set(folder, rig, unrelated)
        arm = _ArmRecorder(ride, folder, write) if ride else None
        for index, frame in enumerate(frames):
            name = names[index] if names else frame_name(index)
            truth[name] = _truth(rig, frame)
            if bag:
                since_ns = index * ride.step_ns if ride else index * 10**9 // BAG_RATE_HZ
                truth[name]["stamp_ns"] = stamp_ns = BAG_START_NS + since_ns
                if arm:
                    arm.record_past(since_ns)
                header = records.header(stamp_ns, CAMERA_FRAME)
                write(RAW_IMAGE_TOPIC, stamp_ns, records.image(frame.image, header))
            else:
                write_image(folder / "images" / f"{name}.png", frame.image)
            write_depth(folder, name, frame.depth_m)
    write_file(folder / "truth.json", json.dumps(truth, indent=1).encode())


class _ArmRecorder:
    """Samples the arm on its own beat, as its controller does."""

    def __init__(self, ride: Ride, folder: Path, write: Write) -> None:
        self._ride, self._write, self._since_ns = ride, write, -3 * ARM_STEP_NS // 2
        write(STATIC_TF_TOPIC, BAG_START_NS + self._since_ns, records.tf(ride.fixed_links))
        write_file(folder / "handeye.calib", mount_yaml(ride.mount, "handeye", BASE_FRAME))

    def record_past(self, since_ns: int) -> None:
        while self._since_ns < since_ns:
            self._since_ns += ARM_STEP_NS
            stamp_ns = BAG_START_NS + self._since_ns
            angles_rad = self._ride.joint_angles(math.tau * self._since_ns / 1e9 / LOOP_S)
            for topic, build in arm_records(angles_rad, stamp_ns).items():
                self._write(topic, stamp_ns, build())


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
