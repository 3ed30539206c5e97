"""The simulated scope: whole raw frames, with their truth."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch

from ssle_calib_ros.calibration.board import Board
from ssle_common import geometry
from ssle_common.geometry import DEPTH_SIZE_PX, Ellipse, Pinhole, ScopePose
from ssle_common.rig import Projector, Rig
from ssle_common.robot.poses import from_vector
from ssle_ros.sim.board import BoardScene, random_board_pose
from ssle_ros.sim.draw import Draw
from ssle_ros.sim.paths import Sweep
from ssle_ros.sim.raycast import AnyScene, cast
from ssle_ros.sim.render import Look, random_look, render, white_light
from ssle_ros.sim.scene import random_scene
from ssle_ros.sim.sensor import expose, random_sensor
from ssle_ros.sim.viewpoint import seen_from


@dataclass(frozen=True)
class SimulatedFrame:
    image: np.ndarray
    """uint8 `(height, width)`."""
    depth_m: np.ndarray
    """For each raw pixel; 0 outside the boundary."""
    rectified_depth_m: np.ndarray
    """For each pixel of the depth stage's output."""
    pose: ScopePose
    T_world_camera: np.ndarray | None = None
    """Of the raw image's optical frame, if the scope has moved."""


class SimulatedScope:
    """A scope on a fixed camera head before `scene`. The seed decides all but the rig."""

    def __init__(
        self,
        rig: Rig,
        seed: int,
        size_px: tuple[int, int] = (1440, 1080),
        depth_range_m: tuple[float, float] | None = None,
        device: str = "cpu",
    ) -> None:
        self.rig, self.size_px = rig, size_px
        self._draw = draw = Draw(seed, device=device)
        extent = geometry.field_extent(rig.lens)
        self.scene = random_scene(draw, extent, depth_range_m or rig.working_range_m)
        self._look, self._sensor = random_look(draw, rig), random_sensor(draw)

        self._rng = np.random.default_rng(seed)
        uniform, side = self._rng.uniform, min(size_px)
        x, y = (length / 2 + side * uniform(-0.01, 0.01) for length in size_px)
        boundary = Ellipse((x, y), side * uniform(0.385, 0.445), rig.head.stretch)
        self.start = ScopePose(boundary, uniform(0, math.tau))

    def frame(self, turn_rad: float = 0.0, T_start_now: np.ndarray | None = None) -> SimulatedFrame:
        """The view after the scope's lens frame has moved, and has then turned on the head."""
        if T_start_now is None:
            return self._shoot(self.rig, self.scene, self._look, turn_rad, turn_rad)
        frame = self._shoot(
            self.rig, seen_from(self.scene, T_start_now), self._look, turn_rad, turn_rad
        )
        T_lens_camera = from_vector((0, 0, -self.start.notch_angle_rad))
        return replace(frame, T_world_camera=T_start_now @ T_lens_camera)

    def sweep(self) -> Sweep:
        """A loop that suits the scene, to pass to `frame`."""
        return Sweep.random(self._rng, self.scene.usual_depth_m)

    def use_white_light(self) -> None:
        """From now on, in place of the projector."""
        self.rig, self._look = white_light(self.rig, self._look)

    def board_frame(
        self, board: Board, T_lens_board: np.ndarray, turn_rad: float, stripes: bool = False
    ) -> SimulatedFrame:
        """A board under a lamp beside the scope, or under the projector."""
        focal_px = self.rig.lens.focal_length_radii * self.start.boundary.radius_px
        scene = BoardScene(board, T_lens_board, focal_px, self._draw.device)
        paper = replace(self._look, subsurface_share=0 * self._look.subsurface_share)
        if stripes:
            return self._shoot(self.rig, scene, paper, turn_rad, 0.0)
        plain = replace(paper, stripe_contrast=0 * paper.stripe_contrast)
        lamp = replace(self.rig, projector=Projector((0.02, -0.015, 0), (0, 0, 0), -0.5, 2.0))
        return self._shoot(lamp, scene, plain, turn_rad, 0.0)

    def board_pair(
        self, board: Board, T_lens_board: np.ndarray, turn_rad: float
    ) -> list[SimulatedFrame]:
        return [self.board_frame(board, T_lens_board, turn_rad, lit) for lit in (False, True)]

    def calibration_frames(self, board: Board, pairs: int) -> Iterator[SimulatedFrame]:
        """Each `board_pair` in turn, at three angles and at distances all through the range."""
        for index, share in enumerate(self._rng.permutation(np.linspace(0, 1, pairs))):
            T_lens_board = random_board_pose(self._rng, self.rig, board, share)
            yield from self.board_pair(board, T_lens_board, math.radians(80) * (3 * index // pairs))

    def _shoot(
        self, rig: Rig, scene: AnyScene, look: Look, turn_rad: float, scene_turn_rad: float
    ) -> SimulatedFrame:
        pose = self.start.turned(self.rig.lens.rotation_center_radii, turn_rad)
        (width, height), device = self.size_px, self._draw.device
        rows, columns = self._window(pose)
        x = torch.arange(columns.start, columns.stop, device=device)
        y = torch.arange(rows.start, rows.stop, device=device)
        field = pose.pixel_to_field(x, y[:, None])
        pitch_radii = 1 / pose.boundary.radius_px
        rendering = render(rig, scene, look, field, pitch_radii, scene_turn_rad)

        radiance, depth_m = torch.zeros(2, 1, height, width, device=device)
        radiance[:, rows, columns] = rendering.radiance
        depth_m[:, rows, columns] = rendering.depth_m * (torch.hypot(*field) < 1)
        image = expose(self._sensor, radiance, self._draw)

        rays = Pinhole.covering(self.rig.lens, DEPTH_SIZE_PX).lens_rays()
        scene_rays = (
            torch.tensor(r, device=device)
            for r in geometry.rotate(rays[0], rays[1], scene_turn_rad)
        )
        rectified_m = cast(scene, *scene_rays).depth_m
        raw, raw_m, small_m = (tensor[0].cpu().numpy() for tensor in (image, depth_m, rectified_m))
        return SimulatedFrame(raw, raw_m, small_m, pose)

    def _window(self, pose: ScopePose) -> tuple[slice, slice]:
        """The rows and columns that the field stop leaves open, in sizes that suit the FFT."""
        outline = pose.outline(complex(*self.rig.lens.stop_stretch))
        height = max((notch.height_radii for notch in self.rig.lens.notches), default=0)
        reach_px = outline.radius_px * (1.02 + height) * (1 + abs(outline.stretch))
        length = 32 * math.ceil(2 * reach_px / 32)
        starts = (round(center - length / 2) for center in pose.boundary.center_px)
        columns, rows = (
            slice(max(start, 0), min(start + length, size))
            for start, size in zip(starts, self.size_px, strict=True)
        )
        return rows, columns
