"""The whole job without ROS: a raw frame in, depth and points out."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ssle_calib_ros.rectify import Rectifier
from ssle_calib_ros.tracker import Track, Tracker
from ssle_common.geometry import rotate
from ssle_common.rig import Rig
from ssle_ros.depth.backends.backend import REFERENCE
from ssle_ros.depth.backends.choice import Say
from ssle_ros.depth.estimator import DepthEstimator, DepthFrame


@dataclass(frozen=True)
class Measurement:
    track: Track
    depth: DepthFrame
    rectified: np.ndarray
    """Black without a pose."""

    def camera_points_m(self) -> np.ndarray:
        """`(n, 3)` trusted points, in the optical frame of the raw image."""
        pose = self.track.pose
        if pose is None:
            return np.empty((0, 3), np.float32)
        trusted = np.flatnonzero(self.depth.depth_m > 0)
        x, y, z = self.depth.points_m().reshape(-1, 3).take(trusted, axis=0).T
        return np.stack((*rotate(x, y, pose.roll_rad), z), 1)


class Pipeline:
    """The stages that the tracker and depth nodes run, in one call."""

    def __init__(
        self,
        rig: Rig,
        model: Path | None = None,
        threads: int = 1,
        backend: str = REFERENCE,
        say: Say = lambda _: None,
    ) -> None:
        self.rig = rig
        self.tracker = Tracker(rig)
        self.rectifier = Rectifier(rig.lens)
        self.estimator = DepthEstimator(rig, model, threads, backend, say)

    def reset(self) -> None:
        """Forget earlier frames, when the next is unrelated."""
        self.tracker.reset()
        self.estimator.reset()

    def measure(
        self, image: np.ndarray, stamp_ns: int | None = None, encoder_rad: float | None = None
    ) -> Measurement:
        """Takes what `Tracker.track` does. A frame with no depth says why in `depth.problem`."""
        track = self.tracker.track(image, stamp_ns, encoder_rad)
        rectified = self.rectifier.rectify(image, track.pose)
        if track.pose is None:
            problem = f"{track.problem}, so no stripes can be decoded"
            return Measurement(track, DepthFrame.blind(self.estimator.camera, problem), rectified)
        return Measurement(track, self.estimator.estimate(rectified), rectified)
