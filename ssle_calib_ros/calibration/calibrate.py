"""From shots to a lens descriptor, or to a refusal that says what to add."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import ValidationError

from ssle_calib_ros.calibration.advice import missing_poses, remedy
from ssle_calib_ros.calibration.bundle import (
    MIN_VIEWS_FOR_FLAWS,
    Intrinsics,
    Solution,
    fit_division,
    refit,
)
from ssle_calib_ros.calibration.shots import Shot
from ssle_calib_ros.calibration.views import Survey, survey
from ssle_common.errors import Say, WorkError
from ssle_common.fields import describe
from ssle_common.lens import Lens, Spread, distortion_key
from ssle_common.rig import Optics

MAX_FOCAL_STDDEV, LOOSE_FOCAL_STDDEV = 0.08, 0.01
"""Shares of the focal length. Between the two, a lens straightens images but measures poorly."""
MIN_TILT_DEG = 4.0
"""Below this, noise passes for tilt, and the focal length's stddev cannot be trusted."""
MAX_PRINCIPAL_STDDEV_RADII = 0.02
MAX_RIM_STDDEV_RADII = 0.02
"""Of the distortion, as the shift that it gives the rim."""
MAX_RMS_RADII = 0.005
OUTLIER_VIEW_TIMES, OUTLIER_VIEW_RADII = 3.0, 0.001
"""A view is left out if its error is above this many times the median's, and above this."""
RICHER_MODELS = ("brown", "fisheye")
RICHER_GAIN = 0.93
"""More coefficients always fit a little better. They must cut the error to this share."""
MIN_VIEWS_FOR_RICHER = 3


@dataclass(frozen=True)
class LensCalibration:
    optics: Optics
    solution: Solution


def calibrate_lens(
    shots: Sequence[Shot], model: str = "auto", fixed: bool = False, say: Say = lambda _: None
) -> LensCalibration:
    """`model` is a distortion model or "auto", and `say` is told of shots that are left out.

    Raises `WorkError` if the shots do not determine the lens.
    """
    found, solution = first_fit(shots, fixed)
    for line in found.skipped:
        say(line)
    solution = _in_model(solution, found, model)
    radius_px = solution.views[0].pose.boundary.radius_px
    limit_px = OUTLIER_VIEW_TIMES * float(np.median(solution.view_rms_px))
    limit_px = max(limit_px, OUTLIER_VIEW_RADII * radius_px)
    if (solution.view_rms_px > limit_px).any():
        kept = []
        for view, rms_px in zip(solution.views, solution.view_rms_px, strict=True):
            if rms_px > limit_px:
                say(f"{view.shot.name}: skipped: {rms_px:.1f} px off the fit; blurred, or bent?")
            else:
                kept.append(view)
        solution = _in_model(fit_division(kept, found.unturned), found, model)
    if not solution.rms_px < MAX_RMS_RADII * radius_px:
        raise WorkError(
            f"the boards lie {solution.rms_px:.1f} px off the best fit: check --board and --model, "
            "that the board is flat, and that all images are of one scope"
        )
    if doubt := _doubt(solution):
        advice = remedy(missing_poses(solution, turns=False, pairs=False))
        raise WorkError(f"these poses do not determine {doubt}: {advice}")
    if solution.focal_stddev > LOOSE_FOCAL_STDDEV:
        say(f"warning: the focal length is known only to ± {solution.focal_stddev:.1%}")
    if len(solution.views) < MIN_VIEWS_FOR_FLAWS:
        say("warning: so few images cannot show a bowed board, which shifts the result unseen")
    return LensCalibration(_optics(found, solution), solution)


def first_fit(shots: Sequence[Shot], fixed: bool) -> tuple[Survey, Solution]:
    """In the division model, however loose. Enough to tell which poses are missing."""
    surveys = [found for found in survey(shots, fixed) if found.views]
    if not surveys:
        raise WorkError("the boundary changes its shape between the images: seat the scope firmly")
    fits = [(found, fit_division(found.views, found.unturned)) for found in surveys]
    return min(fits, key=lambda fit: fit[1].rms_px)


def _in_model(division: Solution, found: Survey, model: str) -> Solution:
    if model == "division":
        return division
    if model != "auto":
        return refit(division, division.views, found.unturned, model)
    best = division
    for richer in RICHER_MODELS if len(division.views) >= MIN_VIEWS_FOR_RICHER else ():
        trial = refit(division, division.views, found.unturned, richer)
        if trial.rms_px < min(RICHER_GAIN * division.rms_px, best.rms_px) and not _doubt(trial):
            best = trial
    return best


def _doubt(solution: Solution) -> str | None:
    """What the views leave too loose, if anything."""
    lens, stddev = solution.intrinsics, np.sqrt(abs(solution.covariance.diagonal()))
    if not (solution.focal_stddev < MAX_FOCAL_STDDEV and solution.tilts_deg.max() > MIN_TILT_DEG):
        return "the focal length"
    if not stddev[1:3].max() < MAX_PRINCIPAL_STDDEV_RADII:
        return "the principal point"
    # One standard deviation along each of the covariance's axes.
    variances, axes = np.linalg.eigh(solution.covariance)
    model, steps = lens.distortion.model, (axes * np.sqrt(abs(variances))).T
    bulges = [_bulge(Intrinsics.from_vector(model, lens.vector + step / 10)) for step in steps]
    if not 10 * np.linalg.norm(np.array(bulges) / _bulge(lens) - 1) < MAX_RIM_STDDEV_RADII:
        return "the distortion near the rim"
    return None


def _bulge(lens: Intrinsics) -> float:
    """The ray at the rim over that half way out, which an error of focal length leaves alone."""
    reach = (1 + math.hypot(*lens.principal_point_radii)) / lens.focal_radii
    rim, half = (lens.distortion.ray_at(share * reach) for share in (1, 0.5))
    return rim / half if rim and half else math.nan


def _optics(found: Survey, solution: Solution) -> Optics:
    lens = Intrinsics.from_vector(
        solution.intrinsics.distortion.model, solution.intrinsics.vector.round(7)
    )
    focal, x, y, *distortion = np.sqrt(solution.covariance.diagonal()).round(7).tolist()
    q, q_stddev = solution.q_radii, round(solution.q_stddev_radii or 0, 5)
    spread = Spread(
        focal_length_radii=focal,
        distortion=tuple(distortion),
        principal_point_radii=(x, y),
        rotation_center_radii=(q_stddev, q_stddev) if q else None,
    )
    try:
        descriptor = Lens(
            focal_length_radii=lens.focal_radii,
            **distortion_key(lens.distortion),
            principal_point_radii=lens.principal_point_radii,
            rotation_center_radii=(round(q[0], 6), round(q[1], 6)) if q else None,
            stop_stretch=(found.stop_stretch.real, found.stop_stretch.imag),
            notch=found.notches[0] if found.notches else None,
            other_notches=found.notches[1:],
            stddev=spread,
        )
    except ValidationError as error:
        raise WorkError(f"the fit gives no possible lens: {describe(error)}") from error
    return Optics(format_version=1, lens=descriptor, head=found.head)
