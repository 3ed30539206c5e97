"""An evaluation as a table, as JSON and as pictures."""

import io
import json
import re
from dataclasses import asdict

import numpy as np
from matplotlib.figure import Figure

from ssle_ros.evaluation.evaluate import Result, pictured
from ssle_ros.reference.pairs import Pair

COLUMNS = {
    "MAE, mm": ("mae_mm", ".2f"),
    "AbsRel": ("abs_rel", ".4f"),
    "δ 1.1": ("delta_1", ".3f"),
    "δ 1.1²": ("delta_2", ".3f"),
    "Coverage": ("coverage", ".3f"),
    "MAE with holes filled": ("filled_mae_mm", ".2f"),
}
MAX_PICTURED_ERROR_MM = 10.0


def table(results: list[Result]) -> str:
    rows = []
    for result in results:
        values = ((getattr(result.scores, key), style) for key, style in COLUMNS.values())
        cells = ["none" if value is None else format(value, style) for value, style in values]
        rows.append([result.method.name, *cells, result.method.budget])
    return markdown_table(["Method", *COLUMNS, "Training"], rows)


def markdown_table(headings: list[str], rows: list[list[str]]) -> str:
    """Each row's first and last cell may hold a user's text."""
    escaped = [[_as_text(first), *cells, _as_text(last)] for first, *cells, last in rows]
    return "".join(
        f"| {' | '.join(row)} |\n" for row in (headings, ["---"] * len(headings), *escaped)
    )


def as_json(results: list[Result], pairs: list[Pair]) -> bytes:
    methods = {
        r.method.name: asdict(r.scores)
        | {"training": r.method.budget, "codebook_usage": r.method.codebook_usage}
        for r in results
    }
    content = {"format_version": 1, "frames": [pair.name for pair in pairs], "methods": methods}
    return json.dumps(content, indent=1).encode()


def distance_plot(results: list[Result]) -> bytes:
    figure = Figure((9, 4.5), layout="constrained")
    axes = figure.add_subplot(xlabel="True depth (mm)", ylabel="Mean error (mm)")
    curves = [result.scores.mae_mm_by_distance_mm for result in results]
    lines = [axes.plot(list(curve), list(curve.values()), ".-")[0] for curve in curves]
    if any(any(curve.values()) for curve in curves):
        axes.set_yscale("log")
    legend = figure.legend(lines, [r.method.name for r in results], loc="outside right upper")
    for text in legend.get_texts():
        text.set_parse_math(False)
    return _png(figure)


def pictures(results: list[Result], pairs: list[Pair], range_m: tuple[float, float]) -> bytes:
    """A row for the frames and their truth, then one for each method's depth and error."""
    shown, rows = pictured(pairs), len(results) + 1
    figure = Figure((3.6 * len(shown) + 1.6, 1.9 * rows + 1.2), layout="constrained")
    grid = figure.subplots(
        rows, 2 * len(shown), squeeze=False, subplot_kw={"xticks": [], "yticks": []}
    )
    depth_style = {"cmap": "turbo_r", "vmin": 1000 * range_m[0], "vmax": 1000 * range_m[1]}
    for column, pair in enumerate(shown):
        (frame, truth), *others = grid[:, 2 * column : 2 * column + 2]
        frame.imshow(np.sqrt(pair.rectified, dtype=float), "gray")
        frame.set_title(pair.name, fontsize=8, parse_math=False)
        truth.set_title("Reference", fontsize=8)
        depths = truth.imshow(1000 * pair.depth_m, **depth_style)
        for (left, right), result in zip(others, results, strict=True):
            depth_mm = np.where(result.depths_m[column] > 0, 1000 * result.depths_m[column], np.nan)
            left.imshow(depth_mm, **depth_style)
            error_mm = abs(depth_mm - 1000 * pair.depth_m)
            errors = right.imshow(error_mm, "magma", vmin=0, vmax=MAX_PICTURED_ERROR_MM)
    for axes, result in zip(grid[1:, 0], results, strict=True):
        axes.set_ylabel(result.method.name[-30:], fontsize=7, parse_math=False)
    figure.colorbar(
        depths, ax=grid, label="Depth (mm)", location="bottom", shrink=0.4, aspect=40, pad=0.01
    )
    figure.colorbar(errors, ax=grid, label="Error (mm)", shrink=0.6, aspect=40, pad=0.01)
    return _png(figure)


def _png(figure: Figure) -> bytes:
    figure.savefig(content := io.BytesIO(), format="png")
    return content.getvalue()


def _as_text(words: str) -> str:
    """An underscore within a word is no markup, so it stays as it is."""
    return re.sub(r"[\\`*|<>\[\]&~$]|\b_|_\b", r"\\\g<0>", " ".join(words.split()))
