"""Checks of the scope: its rig file, the back end, and what a frame shows."""

from collections.abc import Iterator

import numpy as np

from ssle_calib_ros.tracker import Tracker
from ssle_cli.doctor.finding import Finding
from ssle_cli.progress import say
from ssle_common.rig import Optics, Rig, load_rig
from ssle_ros.depth.backends.choice import Chooser
from ssle_ros.depth.carrier import Carrier
from ssle_ros.pipeline import Pipeline
from ssle_ros.projector.contrast import contrast_advice, measure_contrast

CALIBRATE = "ssle calibrate INPUT --board 11x8 --square-mm 5 -o rig.yaml"


def check_rig(name: str | None, optics: Optics | None) -> Iterator[Finding]:
    if optics is None:
        yield Finding(
            "warn",
            "none is given, and without one there is no depth",
            f"give --rig, from: {CALIBRATE}",
        )
    elif not isinstance(optics, Rig):
        yield Finding(
            "warn",
            f"{name} has no projector, so no depth",
            "calibrate with X_board and X_stripes pairs",
        )
    elif optics == load_rig("reference"):
        yield Finding("warn", f"{name} is the simulator's rig, and fits no real scope", CALIBRATE)
    else:
        near_m, far_m = Carrier(optics).rig.working_range_m
        yield Finding("ok", f"{name} gives depth from {1000 * near_m:.0f} to {1000 * far_m:.0f} mm")


def check_backend(optics: Optics | None) -> Iterator[Finding]:
    """Each that `auto` would try. On a GPU this builds the TensorRT engine."""
    rig = optics if isinstance(optics, Rig) else load_rig("reference")
    for trial in Chooser(Carrier(rig), say=say).trials():
        fix = "" if trial.backend else "see docs/speed.md; `auto` passes over it"
        yield Finding("warn" if fix else "ok", str(trial), fix)


def check_image(image: np.ndarray | None, optics: Optics | None) -> Iterator[Finding]:
    if image is None:
        yield Finding("skip", "there is no frame to judge")
        return
    boundary = Tracker().track(image).boundary
    found = measure_contrast(image, boundary)
    advice = contrast_advice(found, image)
    if found:
        yield Finding("warn" if advice else "ok", str(found), advice or "")
    elif optics is None or isinstance(optics, Rig):
        yield Finding(
            "FAIL",
            "no stripes show",
            advice or "switch the projector on, aim at a surface in range, and focus",
        )
    if boundary is None:
        yield Finding(
            "FAIL", "no scope boundary shows", "zoom out until the whole circle does, and light it"
        )
    elif isinstance(optics, Rig) and found:
        yield _check_depth(image, optics)


def _check_depth(image: np.ndarray, rig: Rig) -> Finding:
    depth = Pipeline(rig).measure(image).depth
    if depth.problem or depth.lit is None:
        return Finding(
            "FAIL", f"no depth: {depth.problem}", "look it up in docs/troubleshooting.md"
        )
    seen = f"depth on {np.mean(depth.depth_m[depth.lit] > 0):.0%} of the lit field"
    if depth.too_near:
        return Finding("warn", f"{seen}; some of it is too near", "draw the scope back")
    return Finding("ok", seen)
