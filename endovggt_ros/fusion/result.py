"""A part as it is handed over: a cloud and a path, and their files."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from endovggt_ros.fusion.part import ArmState, Part
from endovggt_ros.fusion.render import picture
from ssle_common.files import make_folder, write_file, write_image, write_ply
from ssle_common.robot.poses import apply
from ssle_common.robot.tum import tum_text


@dataclass(frozen=True)
class Reconstruction:
    points: np.ndarray
    """float32 `(n, 3)`; in metres only if `metric`."""
    colors: np.ndarray
    """uint8 `(n, 3)` RGB."""
    names: list[str]
    """Of the keyframes."""
    times_ns: list[int]
    T_map_camera: np.ndarray
    """`(keyframes, 4, 4)`: the poses of the raw images' optical frames."""
    scale_source: str | None
    """What fixes the scale: "stripes", "arm" or nothing."""
    arm: ArmState
    in_base_frame: bool

    @classmethod
    def of(cls, part: Part) -> Self:
        surfels, path = part.surfels(), part.path()
        return cls(
            surfels.points,
            surfels.colors,
            [stop.name for stop in path],
            [stop.time_ns for stop in path],
            np.array([stop.T_map_camera for stop in path]),
            part.scale_source,
            part.arm,
            part.in_base_frame,
        )

    @property
    def metric(self) -> bool:
        return self.scale_source is not None

    def in_first_camera(self) -> "Reconstruction":
        T = np.linalg.inv(self.T_map_camera[0])
        points, path = apply(T, self.points), T @ self.T_map_camera
        return replace(self, points=points, T_map_camera=path, in_base_frame=False)

    def write(self, cloud: Path) -> None:
        """Writes the `result_files` of that PLY."""
        unit, (_, path, shown) = "metres" if self.metric else "unscaled", result_files(cloud)
        make_folder(cloud.parent)
        write_ply(cloud, self.points, self.colors, unit)
        write_file(
            path, tum_text(zip(self.times_ns, self.T_map_camera, strict=True), unit).encode()
        )
        own = self.in_first_camera()
        write_image(shown, picture(own.points, own.colors, own.T_map_camera[:, :3, 3]))


def result_files(cloud: Path) -> list[Path]:
    """The cloud, the path and the picture."""
    return [cloud, *(cloud.with_name(cloud.stem + end) for end in ("_path.txt", "_preview.png"))]
