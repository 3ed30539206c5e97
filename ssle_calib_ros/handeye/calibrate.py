"""A hand-eye calibration that can be trusted, or the reason why there is none."""

import math
from collections.abc import Sequence

import numpy as np

from ssle_calib_ros.calibration.board import Board
from ssle_calib_ros.handeye import fit
from ssle_calib_ros.handeye.fit import BOARD, MOUNT, SCALE, TIP, Fit, Model
from ssle_calib_ros.handeye.stations import Station
from ssle_common.errors import WorkError
from ssle_common.lens import Lens
from ssle_common.names import HEAD_LINK, MOUNT_LINKS
from ssle_common.robot.links import Transform
from ssle_common.robot.poses import matrix_of, rotation_of

MIN_STATIONS = 8
MIN_TILT_RAD, MIN_ROLL_RAD = math.radians(1.5), math.radians(15)
"""Both as an RMS about the mean."""
MAX_RESIDUAL_M, MAX_STDDEV_M, MAX_STDDEV_RAD = 0.001, 0.001, math.radians(0.5)
GOOD_STDDEV_M, GOOD_STDDEV_RAD = 0.0002, math.radians(0.1)
MAX_SCALE_ERROR = 0.005
OUTLIER_TIMES, MIN_OUTLIER_M = 4.0, 0.0003
CLEARLY_BETTER, MIN_GAIN_M = 0.7, 0.00005
"""A richer model must lower the residual to this share, and by this much."""
MORE_MOTION = "tilt the scope further, both to and fro and sideways, with the board in view"


def calibrate_mount(stations: Sequence[Station], board: Board, lens: Lens, held: str | None) -> Fit:
    """`held` is what the arm holds; None to tell from the scope's turning. Raises `WorkError`.

    The fit's lens differs from `lens` if the turning shows another tip.
    """
    _check_motion(stations)
    turned = has_turned(stations)
    if not (held or turned):
        raise WorkError(
            "the scope has hardly turned on its head, so the views do not tell which of the two "
            "the arm holds: turn it by 45° or more, or give --mount"
        )
    parts = MOUNT_LINKS if turned else [held]
    fits = {part: _fit(stations, board, lens, MOUNT_LINKS[part or ""], turned) for part in parts}
    likeliest = min(fits, key=lambda part: fits[part].residual_m)
    best = fits[likeliest]
    if held not in (None, likeliest) and best.residual_m < MAX_RESIDUAL_M:
        raise WorkError(f"the views fit an arm that holds the {likeliest}, not the {held}")
    _check_scale(best, board)
    check_residual(best)
    if best.stddev_m > MAX_STDDEV_M or best.stddev_rad > MAX_STDDEV_RAD:
        raise WorkError(
            f"this motion fixes the mount only to {1000 * best.stddev_m:.1f} mm and "
            f"{math.degrees(best.stddev_rad):.1f}°: {MORE_MOTION}"
        )
    return best


def try_mount(stations: Sequence[Station], board: Board, lens: Lens, mount: Transform) -> Fit:
    """How still the board stands under a calibration that exists. Raises `WorkError`."""
    _check_motion(stations)
    model = fit.with_board(Model(mount.child, matrix_of(mount), np.eye(4), lens), stations)
    return _robust_fit(model, stations, board, BOARD)


def check_mount(tried: Fit, board: Board) -> str:
    """How far that mount is from the best one, since tilts show a shift along the shaft weakly."""
    best = fit.refine(tried.model, tried.stations, board, MOUNT, BOARD)
    check_residual(best)
    step = np.linalg.inv(tried.model.T_tool_mount) @ best.model.T_tool_mount
    off_m, off_rad = np.linalg.norm(step[:3, 3]), rotation_of(step).magnitude()
    words = f"{1000 * off_m:.2f} mm and {math.degrees(off_rad):.2f}° from what these views give"
    if off_m > max(MAX_STDDEV_M, 3 * best.stddev_m) or off_rad > max(
        MAX_STDDEV_RAD, 3 * best.stddev_rad
    ):
        raise WorkError(f"the checked calibration is {words}: calibrate again")
    return words


def check_residual(result: Fit) -> None:
    if result.residual_m > MAX_RESIDUAL_M:
        raise WorkError(
            f"the board seems to move by {1000 * result.residual_m:.1f} mm between the poses. "
            "Has it, or the scope in its holder? Else check the arm's kinematics file, the two "
            "clocks, the base and tool frames, and the rig file"
        )


def is_precise(result: Fit) -> bool:
    return result.stddev_m < GOOD_STDDEV_M and result.stddev_rad < GOOD_STDDEV_RAD


def has_turned(stations: Sequence[Station]) -> bool:
    return abs(np.exp([1j * station.roll_rad for station in stations]).mean()) < math.cos(
        MIN_ROLL_RAD
    )


def _check_motion(stations: Sequence[Station]) -> None:
    if len(stations) < MIN_STATIONS:
        raise WorkError(
            f"the board shows from {len(stations)} poses, and {MIN_STATIONS} are needed"
        )
    tools = rotation_of(np.array([station.T_base_tool for station in stations]))
    turns_rad = (tools.mean().inv() * tools).as_rotvec()
    most_rad, next_rad, _ = np.linalg.svd(turns_rad, compute_uv=False) / math.sqrt(len(stations))
    if next_rad < MIN_TILT_RAD:
        how = "has hardly turned" if most_rad < MIN_TILT_RAD else "has turned about one axis only"
        raise WorkError(f"the arm {how}, which leaves the lens's position open: {MORE_MOTION}")


def _fit(stations: Sequence[Station], board: Board, lens: Lens, link: str, turned: bool) -> Fit:
    model, alike = fit.first_model(stations, board, lens, link)
    plain = _robust_fit(model, alike, board, MOUNT, BOARD)
    if not (turned and link == HEAD_LINK):
        return plain
    # A real lens lies off the axis that the scope turns about, and looks slightly askew.
    tipped = _robust_fit(plain.model, alike, board, MOUNT, BOARD, TIP)
    gain_m = plain.residual_m - tipped.residual_m
    better = tipped.residual_m < CLEARLY_BETTER * plain.residual_m and gain_m > MIN_GAIN_M
    return tipped if better else plain


def _robust_fit(model: Model, stations: Sequence[Station], board: Board, *unknowns: range) -> Fit:
    """Fitted again without its outliers. At most a fifth of the stations goes."""
    first = fit.refine(model, stations, board, *unknowns)
    limit_m = max(
        MIN_OUTLIER_M, OUTLIER_TIMES * np.median(first.errors_m), np.quantile(first.errors_m, 0.8)
    )
    kept = [
        s for s, error_m in zip(first.stations, first.errors_m, strict=True) if error_m <= limit_m
    ]
    return fit.refine(first.model, kept, board, *unknowns)


def _check_scale(result: Fit, board: Board) -> None:
    """The arm is a better ruler than a printer."""
    free = fit.refine(result.model, result.stations, board, MOUNT, BOARD, SCALE)
    error = abs(free.model.scale - 1)
    # Poses that fit nothing are best explained by a board of no size.
    explains = free.residual_m < MAX_RESIDUAL_M * free.model.scale and free.model.scale > 0.1
    if explains and error > max(MAX_SCALE_ERROR, 3 * free.stddevs[SCALE][0]):
        stated_mm = 1000 * board.square_m
        raise WorkError(
            f"by the arm's motion the squares measure {stated_mm * free.model.scale:.3f} mm, not "
            f"{stated_mm:g}: measure the print. If the rig file came from it, calibrate that again"
        )
