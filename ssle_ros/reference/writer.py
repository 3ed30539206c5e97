"""Filling a set with pairs, so that an interrupted run can go on."""

import json
import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ssle_common.errors import InputError, Say, WorkError
from ssle_common.files import make_folder, write_file, write_image, write_ply
from ssle_common.rig import Rig, load_rig
from ssle_ros.reference.clouds import Cloud
from ssle_ros.reference.reproject import reproject
from ssle_ros.reference.sets import scene_of, start_set, write_depth
from ssle_ros.reference.stereo import Stereo, load_stereo, scope_pose

MIN_COVERED_SHARE = 0.1
"""Of the scope's field."""
MAX_TURN_DEG = 0.3


class SetWriter:
    """Starts a set, or adds to one of the same rig. A pair's image is written last."""

    def __init__(self, folder: Path, rig: Rig, stereo: Stereo, say: Say) -> None:
        self.folder, self._rig, self._stereo, self._say = folder, rig, stereo, say
        self.covered: list[float] = []
        """For each pair that was added, the share of the scope's field that has depth."""
        self.images = {path.stem.casefold(): path for path in folder.glob("images/[!.]*")}
        if folder.is_file() or (
            not (folder / "stereo").is_dir() and (self.images or any(folder.glob("depth/*")))
        ):
            raise InputError(f"{folder}: holds other data, which is left as it is")
        if (folder / "rig.yaml").exists() and load_rig(folder / "rig.yaml") != rig:
            raise InputError(f"{folder}: holds another rig.yaml; choose another folder")

    def existing(self, name: str) -> Path | None:
        """That pair's image. Refuses a scene that was begun with another stereo calibration."""
        record = self._stereo_record(name)
        if record.exists() and load_stereo(record, self._rig) != self._stereo:
            raise InputError(
                f"{record}: that scene has another stereo calibration; "
                "name a new scene, or rebuild the set in a new folder"
            )
        return self.images.get(name.casefold())

    def add(self, name: str, image: np.ndarray, cloud: Cloud, keep_cloud: bool) -> None:
        """A pair that cannot be used only gets a message."""
        try:
            depth_m, share = self._depth(image, cloud)
        except WorkError as error:
            self._say(f"{name}: left out: {error}")
            return
        for part in ("stereo", "images", *["clouds"] * keep_cloud):
            make_folder(self.folder / part)
        if not (self.folder / "set.json").exists():
            start_set(self.folder, self._rig)
        write_file(self._stereo_record(name), self._stereo.yaml())
        if keep_cloud:
            write_ply(self.folder / "clouds" / f"{name}.ply", cloud.points_m, cloud.colors)
        write_depth(self.folder, name, depth_m)
        write_image(path := self.folder / "images" / f"{name}.png", image)
        self.images[name.casefold()] = path
        self.covered.append(share)

    def plan(self, scene: str, positions_m: Sequence[float]) -> dict[str, float]:
        """The stage's position for each pair that the scene still lacks."""
        scene = checked_scene(scene).casefold()
        names = {f"{scene}_{n:04d}": round(p, 9) for n, p in enumerate(positions_m)}
        path, content = self.folder / "stage" / f"{scene}.json", json.dumps(names, indent=1)
        begun = any(scene_of(name) == scene for name in self.images)
        if begun and not (path.exists() and path.read_text() == content):
            raise InputError(
                f"{self.folder}: has a scene {scene} at other positions; name a new one"
            )
        make_folder(path.parent)
        write_file(path, content.encode())
        return {name: position_m for name, position_m in names.items() if not self.existing(name)}

    def _depth(self, image: np.ndarray, cloud: Cloud) -> tuple[np.ndarray, float]:
        pose = scope_pose(self._rig, image)
        turn_deg = math.remainder(math.degrees(pose.roll_rad) - self._stereo.roll_deg, 360)
        if abs(turn_deg) > MAX_TURN_DEG:
            raise WorkError(f"the scope has turned by {turn_deg:.1f}° since the stereo calibration")
        depth_m = reproject(cloud, self._stereo.T_lens_zivid, self._rig.lens, pose, image.shape)
        share = (depth_m > 0).sum() / (math.pi * pose.boundary.radius_px**2)
        if share < MIN_COVERED_SHARE:
            raise WorkError(
                f"the cloud covers {share:.0%} of the scope's field; is it empty, or not in the "
                "Zivid's own frame?"
            )
        return depth_m, share

    def _stereo_record(self, name: str) -> Path:
        return self.folder / "stereo" / f"{scene_of(name) or 'unnamed'}.yaml"


def checked_scene(scene: str) -> str:
    if not re.fullmatch(r"\w[\w -]{0,63}", scene):
        raise InputError(f"{scene!r} is no scene name: use up to 64 letters, digits, - and _")
    return scene
