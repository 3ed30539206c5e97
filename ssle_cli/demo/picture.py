"""The demo's picture."""

import io
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from ssle_calib_ros.tracker import Tracker
from ssle_common.files import write_file


def write_picture(path: Path, image: np.ndarray, points_m: np.ndarray, truth_m: np.ndarray) -> None:
    """The raw frame with boundary and notch, its depth, the error, and the cloud in 3-D."""
    figure = Figure((16, 4.2), dpi=90, layout="constrained")
    _draw_frame(figure.add_subplot(1, 4, 1), image)

    points_mm = 1000 * points_m
    depth_mm = points_mm[..., 2]
    error_mm = depth_mm - 1000 * truth_m
    panels = (
        ("Depth (mm), notch up", depth_mm, "turbo_r", (None, None)),
        (f"Error (mm), {np.nanmean(abs(error_mm)):.2f} mean", error_mm, "coolwarm", (-1.5, 1.5)),
    )
    for index, (title, values, colors, (low, high)) in enumerate(panels, 2):
        axes = figure.add_subplot(1, 4, index, title=title)
        shown = axes.imshow(values, colors, vmin=low, vmax=high, interpolation="nearest")
        figure.colorbar(shown, shrink=0.8)
        axes.set_axis_off()

    x, y, z = points_mm[np.isfinite(depth_mm)].T
    cloud = figure.add_subplot(1, 4, 4, projection="3d", title="Cloud (mm)")
    cloud.scatter(x, y, z, c=z, cmap="turbo_r", s=1, linewidths=0, depthshade=False)
    cloud.set(xlabel="x", ylabel="y", zlabel="z", aspect="equal")
    cloud.invert_yaxis()
    cloud.invert_zaxis()
    cloud.locator_params(nbins=4)
    cloud.view_init(elev=35, azim=-65)

    figure.savefig(content := io.BytesIO(), format="png")
    write_file(path, content.getvalue())


def _draw_frame(axes: Axes, image: np.ndarray) -> None:
    axes.set_title("Simulated frame, boundary and notch")
    axes.imshow(np.sqrt(image), "gray")
    axes.set_axis_off()
    if pose := Tracker().track(image).pose:
        (x, y), radius = pose.boundary.center_px, pose.boundary.radius_px
        axes.add_patch(Circle((x, y), radius, fill=False, color="lime", linewidth=0.8))
        axes.add_patch(
            Circle(pose.field_to_pixel(1.02, 0), radius / 12, fill=False, color="orange")
        )
        axes.set(
            xlim=(x - 1.12 * radius, x + 1.12 * radius), ylim=(y + 1.12 * radius, y - 1.12 * radius)
        )
