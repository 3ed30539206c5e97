"""A calibration in words, and as a picture of its coverage and residuals."""

import math
from typing import Any

import cv2
import numpy as np

from ssle_calib_ros.calibration.calibrate import LensCalibration
from ssle_common.distortion import COEFFICIENTS
from ssle_common.notch_shape import corners

PANEL_PX = 560
LINE_PX = 22
INK = (40, 40, 40)


def summary(calibration: LensCalibration) -> list[str]:
    """Lengths are in the first view's pixels, each with its standard deviation."""
    solution, lens, head = calibration.solution, calibration.optics.lens, calibration.optics.head
    radius_px = solution.views[0].pose.boundary.radius_px
    stddev = np.sqrt(solution.covariance.diagonal())
    focal_px = lens.focal_length_radii * radius_px
    x, y = solution.views[0].pose.field_to_pixel(*lens.principal_point_radii)
    names, values = COEFFICIENTS[lens.distortion.model], lens.distortion.coefficients
    terms = (f"{n} {v:.4f} ± {s:.4f}" for n, v, s in zip(names, values, stddev[3:], strict=True))
    center = "unknown, so a wrong lens goes unnoticed: it takes a turn of the scope at one zoom"
    if lens.rotation_center_radii and solution.q_stddev_radii:
        q_x, q_y = lens.rotation_center_radii
        center = f"({q_x:.4f}, {q_y:.4f}) ± {solution.q_stddev_radii:.4f} radii"
    return [
        f"images           {len(solution.views)}, residual {solution.rms_px:.3f} px rms; "
        f"board bowed by {1000 * solution.bow_m:.2f} mm",
        f"focal length     {focal_px:.2f} ± {stddev[0] * radius_px:.2f} px",
        f"principal point  ({x:.2f}, {y:.2f}) ± {stddev[1:3].max() * radius_px:.2f} px",
        f"distortion       {lens.distortion.model}: {', '.join(terms)}",
        f"rotation centre  {center}",
        f"field stop       notches: {len(lens.notches)}, out of round: "
        f"{math.hypot(*lens.stop_stretch) * radius_px:.1f} px; pixel aspect {head.pixel_aspect:g}",
    ]


def report_picture(calibration: LensCalibration, lines: list[str]) -> np.ndarray:
    """BGR. Each view has one colour throughout. The field is drawn with its notch up."""
    solution = calibration.solution
    hues = np.linspace(20, 235, len(solution.views)).astype(np.uint8)[None]
    colors = cv2.applyColorMap(hues, cv2.COLORMAP_TURBO)[0].tolist()
    gain = float(f"{25 / max(solution.rms_px, 0.01):.0g}") / 2
    coverage = _field(calibration, "Coverage")
    residuals = _field(calibration, f"Residuals, {gain:g} px drawn for each 1 px")
    bars = _panel("Residual of each image (px rms)")
    step = min(LINE_PX, (PANEL_PX - 50) // len(colors))
    for index, (view, color) in enumerate(zip(solution.views, colors, strict=True)):
        pixels, errors = view.shot.detection.pixels, solution.errors_px[index]
        scale = gain * view.pose.boundary.radius_px / (0.42 * PANEL_PX)
        starts, ends = (view.pose.pixel_to_field(*p.T) for p in (pixels, pixels + scale * errors))
        for start, end in zip(_placed(*starts), _placed(*ends), strict=True):
            cv2.circle(coverage, start, 2, color, -1, cv2.LINE_AA)
            cv2.line(residuals, start, end, color, 1, cv2.LINE_AA)
        top, rms_px = 45 + index * step, solution.view_rms_px[index]
        right = 290 + round(240 * rms_px / solution.view_rms_px.max())
        cv2.rectangle(bars, (290, top), (right, top + step - 4), color, -1)
        _write(bars, view.shot.name[-24:], 10, top + step - 6)
        _write(bars, f"{rms_px:.3f}", 235, top + step - 6)
    footer = np.full((LINE_PX * len(lines) + 20, 3 * PANEL_PX, 3), 255, np.uint8)
    for index, line in enumerate(lines, 1):
        _write(footer, line[:17], 10, LINE_PX * index)
        _write(footer, line[17:].replace("±", "+/-"), 150, LINE_PX * index)
    return np.vstack((np.hstack((coverage, residuals, bars)), footer))


def _panel(title: str) -> np.ndarray:
    panel = np.full((PANEL_PX, PANEL_PX, 3), 255, np.uint8)
    _write(panel, title, 10, 20)
    return panel


def _field(calibration: LensCalibration, title: str) -> np.ndarray:
    panel, lens = _panel(title), calibration.optics.lens
    notches = (corners(n) * np.exp(1j * math.radians(n.angle_deg)) for n in lens.notches)
    for curve in (np.exp(1j * np.linspace(0, math.tau, 200)), *notches):
        curve = curve + complex(*lens.stop_stretch) * curve.conj()
        cv2.polylines(
            panel, [np.array(_placed(curve.real, curve.imag))], False, INK, 1, cv2.LINE_AA
        )
    return panel


def _placed(x_radii: np.ndarray, y_radii: np.ndarray) -> Any:
    points = PANEL_PX * (0.42 * np.stack((y_radii, -x_radii), 1) + (0.5, 0.53))
    return points.round().astype(int).tolist()


def _write(picture: np.ndarray, text: str, x: int, y: int) -> None:
    cv2.putText(picture, text, (x, y), cv2.FONT_HERSHEY_SIMPLEX, 0.45, INK, 1, cv2.LINE_AA)
