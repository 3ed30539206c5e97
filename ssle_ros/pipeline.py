"""The whole job without ROS: a raw frame in, depth and points out."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ssle_calib_ros.rectify import Rectifier
from ssle_calib_ros.tracker import Track, Tracker
from ssle_common.errors import Say
from ssle_common.frames import Frame
from ssle_common.geometry import rotate
from ssle_common.overlap import overlapped
from ssle_common.rig import Rig
from ssle_ros.depth.backends.backend import ON_GPU, REFERENCE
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
        track, rectified = self._rectified(image, stamp_ns, encoder_rad)
        return self._measurement(track, rectified, self.estimator.run(rectified))

    def measure_all(
        self, frames: Iterable[tuple[Frame, np.ndarray]], related: bool, workers: int
    ) -> Iterator[tuple[Frame, tuple[int, ...], Measurement]]:
        """`measure` of each, with its image's shape. The network runs on several at once."""

        def tracked() -> Iterator[tuple[Frame, tuple[int, ...], Track, np.ndarray]]:
            for frame, image in frames:
                if not related:
                    self.tracker.reset()
                yield frame, image.shape, *self._rectified(image, frame.stamp_ns, frame.encoder_rad)

        # A GPU back end has one set of buffers.
        workers = 1 if self.estimator.backend.name in ON_GPU else workers
        runs = overlapped(lambda each: self.estimator.run(each[-1]), tracked(), workers)
        for (frame, shape, track, rectified), run in runs:
            if not related:
                self.estimator.reset()
            yield frame, shape, self._measurement(track, rectified, run.result())

    def _rectified(
        self, image: np.ndarray, stamp_ns: int | None, encoder_rad: float | None
    ) -> tuple[Track, np.ndarray]:
        track = self.tracker.track(image, stamp_ns, encoder_rad)
        return track, self.rectifier.rectify(image, track.pose)

    def _measurement(
        self, track: Track, rectified: np.ndarray, maps: tuple[np.ndarray, np.ndarray] | None
    ) -> Measurement:
        if track.pose is None:
            problem = f"{track.problem}, so no stripes can be decoded"
            return Measurement(track, DepthFrame.blind(self.estimator.camera, problem), rectified)
        return Measurement(track, self.estimator.judged(rectified, maps), rectified)
