"""A whole recording to its reconstructions, without ROS."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from endovggt_ros.fusion.on_demand import AnyPredictor
from endovggt_ros.fusion.part import Part
from endovggt_ros.fusion.reconstructor import Reconstructor
from endovggt_ros.fusion.result import Reconstruction
from endovggt_ros.fusion.views import CroppedViews, RectifiedViews
from ssle_common.errors import InputError
from ssle_common.frames import Frame, FrameSource
from ssle_common.rig import Optics
from ssle_common.robot.arm import Arm


def reconstruct(
    source: FrameSource,
    predictor: AnyPredictor,
    optics: Optics | None = None,
    arm: Arm | None = None,
    depth_model: Path | None = None,
    left_out: Callable[[Frame, InputError], None] = lambda _frame, _why: None,
) -> Iterator[Reconstruction]:
    """One for each unbroken stretch, as it ends.

    `left_out` hears why a frame did not join the stretch before it: `Unusable`, or else unreadable.
    """
    views = RectifiedViews(optics) if optics else CroppedViews()
    reconstructor = Reconstructor(predictor, optics, source.is_sequence, depth_model)
    for index, frame in enumerate(source.frames()):
        time_ns = (
            round(index * 1e9 / (source.rate_hz or 1)) if frame.stamp_ns is None else frame.stamp_ns
        )
        if not source.is_sequence:
            views.tracker.reset()
        try:
            view = views.view(frame, frame.load(), time_ns)
            if arm:
                view = replace(view, T_base_view=arm(index, frame.stamp_ns, view.roll_rad))
            outcome = reconstructor.add(view)
        except InputError as error:
            left_out(frame, error)
            continue
        if outcome.ended:
            yield _polished(outcome.ended)
    yield from map(_polished, reconstructor.finish())


def _polished(part: Part) -> Reconstruction:
    part.polish()
    return Reconstruction.of(part)
