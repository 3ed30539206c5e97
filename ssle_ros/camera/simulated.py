"""The simulator as a live camera."""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ssle_common import names
from ssle_common.errors import InputError
from ssle_common.extras import need
from ssle_common.rig import load_rig
from ssle_common.ros import records
from ssle_common.ros.node import SsleNode
from ssle_ros.camera.feed import PacedFeed

if TYPE_CHECKING:
    from ssle_ros.sim.scope import SimulatedScope

SWEEP_STEP_RAD, LOOP_STEP_RAD = math.radians(3), 0.15
RIDE_LOOP_FRAMES = 100
Shot = tuple[np.ndarray, np.ndarray, Callable[[int], records.Records]]
"""The image, its true depth, and from a stamp to the arm's records."""


class SimulatedFeed(PacedFeed):
    """Turns the scope to and fro. A CPU cannot render live, so the first sweep is kept."""

    def __init__(self, node: SsleNode) -> None:
        super().__init__(node)
        self._rig, self._held = load_rig(self.rig_name or "reference"), node.held_setting()
        self._seed, self._count = node.setting("sim_seed", 11), node.setting("sim_frames", 16)
        self._moves = node.setting("sim_moves", False)
        if not (0 < self._count <= 1000 and self._seed >= 0):
            raise InputError("sim_frames must be from 1 to 1000, and sim_seed 0 or more")
        node.advertise(names.TRUE_DEPTH_TOPIC, records.Image)

    def run(self) -> None:
        need("sim")
        from ssle_ros.sim.scope import SimulatedScope

        scope, count = SimulatedScope(self._rig, self._seed), self._count
        shots = self._on_arm(scope) if self.with_arm else self._in_hand(scope)
        sweep: list[Shot] = []
        for index in itertools.cycle([*range(count), *range(count - 2, 0, -1)]):
            if index == len(sweep):
                sweep.append(next(shots))
                self.node.health.warn(f"rendering {count} simulated frames; the full rate follows")
            self._play(*sweep[index])

    def _play(
        self, image: np.ndarray, truth_m: np.ndarray, arm: Callable[[int], records.Records]
    ) -> None:
        self.wait(self.period_s)
        stamp_ns = self.now_ns()
        header = records.header(stamp_ns, names.SCOPE_FRAME)
        self.send_image(image, stamp_ns)
        self.send({names.TRUE_DEPTH_TOPIC: lambda: records.image(truth_m, header), **arm(stamp_ns)})
        self.count_frame()

    def _in_hand(self, scope: "SimulatedScope") -> Iterator[Shot]:
        loop = scope.sweep()
        for index in itertools.count():
            T_start_now = loop(index * LOOP_STEP_RAD) if self._moves else None
            frame = scope.frame(index * SWEEP_STEP_RAD, T_start_now)
            yield frame.image, frame.rectified_depth_m, lambda _: {}

    def _on_arm(self, scope: "SimulatedScope") -> Iterator[Shot]:
        from ssle_ros.sim.ride import Ride, arm_records

        ride = Ride(scope, self._held, RIDE_LOOP_FRAMES)
        # Given a hand-eye file, the tracker publishes the link from the arm to the scope.
        fixed = [link for link in ride.fixed_links if not (self.handeye and link is ride.mount)]
        self.start_arm([names.ARM_JOINTS_TOPIC], records.tf(fixed).transforms)
        for index in itertools.count():
            frame, angles_rad = ride.frame(index), ride.joint_angles(ride.phase_rad(index))
            yield frame.image, frame.rectified_depth_m, partial(arm_records, angles_rad)
