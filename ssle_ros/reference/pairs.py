"""A set read for training or scoring: checked whole, rectified, and split by scene."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from ssle_calib_ros.rectify import Rectifier
from ssle_calib_ros.tracker import Tracker
from ssle_common import geometry
from ssle_common.errors import InputError, Say
from ssle_common.geometry import DEPTH_SIZE_PX, Pinhole
from ssle_common.rig import Rig, rig_digest
from ssle_common.sources import read_image
from ssle_ros.depth.carrier import load_depth_rig
from ssle_ros.reference.sets import is_unrelated, partners, read_depth, scene_of

MAX_FROM_SET, MAX_FROM_RANGE = 4.0, 6.0
"""A frame's median depth this many times off the set's, or outside the range, is in other units."""
SCENES_PER_HELD_OUT = 7


@dataclass(frozen=True)
class Pair:
    name: str
    scene: str
    digest: str
    """Of the raw frame's pixels, so that a copy under another name is still known."""
    rectified: np.ndarray
    """uint8 `(512, 512)`."""
    depth_m: np.ndarray
    """float32 `(256, 256)`; NaN outside the validity mask."""


@dataclass(frozen=True)
class PairSet:
    folder: Path
    rig: Rig
    pairs: list[Pair]
    scenes: list[str]
    """In the order of their names, those with no usable frame included."""

    def split(self) -> tuple[list[Pair], list[Pair], list[Pair]]:
        """Training, validation and test. Of every 7 scenes, one validates and one tests."""
        places = {scene: n % SCENES_PER_HELD_OUT for n, scene in enumerate(self.scenes)}
        parts: tuple[list[Pair], list[Pair], list[Pair]] = ([], [], [])
        for pair in self.pairs:
            parts[places[pair.scene] if places[pair.scene] < 3 else 0].append(pair)
        if not all(parts):
            raise InputError(
                f"{self.folder}: has usable scenes for {sum(map(bool, parts))} of training, "
                "validation and test; it needs three or more, with frames named SCENE_NUMBER"
            )
        return parts

    def marks(self, pair: Pair) -> tuple[str, str]:
        """Digests of the frame, and of its scene's name on this rig, for another folder too."""
        return pair.digest, _digest(f"{rig_digest(self.rig)} {pair.scene}".encode())


def load_pairs(folder: Path, rig_name: str | None, say: Say) -> PairSet:
    """Raises `InputError`, naming the file. A frame that cannot be rectified is left out."""
    files = partners(folder / "images", folder / "depth")
    if not rig_name and not (folder / "rig.yaml").exists():
        raise InputError(f"{folder}: has no rig.yaml; copy the scope's rig file there")
    rig = load_depth_rig(rig_name or str(folder / "rig.yaml"))
    tracker, rectifier = Tracker(rig), Rectifier(rig.lens)
    field = geometry.ray_to_field(rig.lens, *Pinhole.covering(rig.lens, DEPTH_SIZE_PX).lens_rays())
    outside = np.hypot(*field) >= 1

    pairs, scenes, medians_m, unrelated = [], [], {}, is_unrelated(folder)
    for name, (image_path, depth_path) in tqdm(files.items(), "reading", delay=1, disable=None):
        image, raw_m = read_image(image_path), read_depth(depth_path)
        if image.shape != raw_m.shape:
            sizes = ("{1}x{0}".format(*each.shape) for each in (raw_m, image))
            raise InputError("{}: is {}, but its image is {}".format(depth_path, *sizes))
        digest = _digest(image.tobytes())
        scenes.append(digest if unrelated else scene_of(name))
        tracker.reset()
        if (pose := (track := tracker.track(image)).pose) is None:
            say(f"{image_path}: left out: {track.problem}")
            continue
        x, y = (axis.astype(np.float32) for axis in pose.field_to_pixel(*field))
        depth_m = cv2.remap(raw_m, x, y, cv2.INTER_NEAREST, borderValue=np.nan)
        depth_m[outside] = np.nan
        if np.isnan(depth_m).all():
            say(f"{depth_path}: left out: it has no depth within the scope's field")
            continue
        medians_m[depth_path] = float(np.nanmedian(depth_m))
        pairs.append(Pair(name, scenes[-1], digest, rectifier.rectify(image, pose), depth_m))
    if not pairs:
        raise InputError(f"{folder}: none of its frames can be used")
    _check_units(medians_m, rig)
    near_m, far_m = rig.working_range_m
    if outside_range := [path for path, z in medians_m.items() if not near_m <= z <= far_m]:
        say(
            f"{outside_range[0]}: lies mostly outside the working range, as do "
            f"{len(outside_range) - 1} more; if that is not meant, check that they hold mm × 50"
        )
    return PairSet(folder, rig, pairs, list(dict.fromkeys(scenes)))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


def _check_units(medians_m: dict[Path, float], rig: Rig) -> None:
    near_m, far_m = rig.working_range_m
    usual_m = float(np.median(list(medians_m.values())))
    limits_m = (
        (near_m / MAX_FROM_RANGE, far_m * MAX_FROM_RANGE),
        (usual_m / MAX_FROM_SET, usual_m * MAX_FROM_SET),
    )
    for low_m, high_m in limits_m:
        for path, median_m in medians_m.items():
            if not low_m < median_m < high_m:
                raise InputError(
                    f"{path}: its median depth is {1000 * median_m:.3g} mm, outside "
                    f"{1000 * low_m:.0f} to {1000 * high_m:.0f} mm; are its units mm × 50?"
                )
