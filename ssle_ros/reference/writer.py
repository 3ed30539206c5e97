"""Filling a set with pairs, so that an interrupted run can go on."""

import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from ssle_common.errors import InputError, WorkError
from ssle_common.files import make_folder, write_file, write_image, write_ply
from ssle_common.rig import Rig, load_rig
from ssle_ros.reference.clouds import Cloud
from ssle_ros.reference.reproject import reproject
from ssle_ros.reference.sets import start_set, write_depth
from ssle_ros.reference.stereo import Stereo, scope_pose

MIN_COVERED_SHARE = 0.02
"""Of the scope's field."""


class SetWriter:
    """Starts a set, or adds to one of the same rig. A pair's image is written last."""

    def __init__(self, folder: Path, rig: Rig, stereo: Stereo, say: Callable[[str], None]) -> None:
        self.folder, self._rig, self._stereo, self._say = folder, rig, stereo, say
        if not (folder / "set.json").exists():
            if folder.is_file() or (folder / "images").exists() or any(folder.glob("depth/*")):
                raise InputError(f"{folder}: holds other data, which is left as it is")
            if not (folder / "rig.yaml").exists() or load_rig(folder / "rig.yaml") == rig:
                start_set(folder, rig)
        if load_rig(folder / "rig.yaml") != rig:
            raise InputError(f"{folder}: holds another rig.yaml; choose another folder")
        make_folder(folder / "images")

    def has(self, name: str) -> bool:
        return self.image_path(name).exists()

    def image_path(self, name: str) -> Path:
        return self.folder / "images" / f"{name}.png"

    def add(self, name: str, image: np.ndarray, cloud: Cloud, keep_cloud: bool) -> bool:
        """False, with a message, for a pair that cannot be used."""
        try:
            pose = scope_pose(self._rig, image, self._stereo.roll_deg)
            depth_m = reproject(cloud, self._stereo.T_lens_zivid, self._rig.lens, pose, image.shape)
            if (depth_m > 0).sum() < MIN_COVERED_SHARE * np.pi * pose.boundary.radius_px**2:
                raise WorkError("the Zivid sees nothing of what the scope sees")
        except WorkError as error:
            self._say(f"{name}: left out: {error}")
            return False
        if keep_cloud:
            make_folder(self.folder / "clouds")
            write_ply(self.folder / "clouds" / f"{name}.ply", cloud.points_m, cloud.colors)
        write_depth(self.folder, name, depth_m)
        write_image(self.image_path(name), image)
        return True

    def plan(self, scene: str, positions_m: Sequence[float]) -> dict[str, float]:
        """The stage's position for each pair that the scene still lacks."""
        names = {f"{checked_scene(scene)}_{n:04d}": round(p, 9) for n, p in enumerate(positions_m)}
        make_folder(self.folder / "stage")
        path, content = (
            self.folder / "stage" / f"{scene}.json",
            json.dumps(names, indent=1).encode(),
        )
        if any(map(self.has, names)) and not (path.exists() and path.read_bytes() == content):
            raise InputError(
                f"{self.folder}: has a scene {scene} at other positions; name a new one"
            )
        write_file(path, content)
        return {name: position_m for name, position_m in names.items() if not self.has(name)}


def checked_scene(scene: str) -> str:
    if not re.fullmatch(r"\w[\w -]{0,63}", scene):
        raise InputError(f"{scene!r} is no scene name: use up to 64 letters, digits, - and _")
    return scene
