"""Trajectories in TUM format: a line of `seconds x y z qx qy qz qw` for each pose."""

import math
import re
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path

import numpy as np

from ssle_common.errors import InputError
from ssle_common.files import read_file
from ssle_common.robot.poses import rotation_of
from ssle_common.robot.transforms import Sample

MAX_BYTES = 200 * 2**20
MAX_SPAN_M, MAX_SECONDS = 3.0, 1e20
_COMMENT = re.compile(r"#(?!DIV/0|N/A|[A-Z]+[!?])")
"""Not a spreadsheet's error, such as #REF!."""
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?")


def tum_text(poses: Iterable[tuple[int, np.ndarray]], unit: str) -> str:
    lines = [f"# seconds x y z qx qy qz qw; {unit}"]
    for stamp_ns, T in poses:
        values = (*T[:3, 3], *rotation_of(T).as_quat(canonical=True))
        lines.append(f"{Decimal(stamp_ns).scaleb(-9):.9f} " + " ".join(f"{v:.8f}" for v in values))
    return "\n".join(lines) + "\n"


def read_tum(path: Path) -> list[tuple[int, Sample]]:
    """Stamps in nanoseconds, with their poses. Any separator will do. Raises `InputError`."""
    try:
        lines = read_file(path, MAX_BYTES, "a pose file").decode("utf-8-sig").splitlines()
    except UnicodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as that") from error
    rows: list[tuple[int, Sample]] = []
    for number, line in enumerate(lines, 1):
        cells = _cells(line)
        if len(cells) == 8 and all(map(_NUMBER.fullmatch, cells)):
            sample = tuple(map(float, cells[1:]))
            if not (0.99 < math.hypot(*sample[3:]) < 1.01 and math.isfinite(sum(sample))):
                raise InputError(f"{path}: line {number} does not end in a unit quaternion")
            if not abs(float(cells[0])) < MAX_SECONDS:
                raise InputError(f"{path}: line {number}: {cells[0]} is no time in seconds")
            rows.append((int(Decimal(cells[0]).scaleb(9)), sample))
        elif cells and (rows or sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) > 4):
            odd = next((f": it has {c[:20]!r}" for c in cells if not _NUMBER.fullmatch(c)), "")
            raise InputError(f"{path}: line {number} is not `seconds x y z qx qy qz qw`{odd}")
        else:
            _check_headings(path, line)
    if not rows:
        raise InputError(f"{path}: holds no line of `seconds x y z qx qy qz qw`")
    if (span_m := np.ptp([sample[:3] for _, sample in rows], axis=0).max()) > MAX_SPAN_M:
        raise InputError(f"{path}: the poses span {span_m:.0f} m; are they in millimetres?")
    return rows


def _cells(line: str) -> list[str]:
    line = _COMMENT.split(line)[0].replace('"', "").strip()
    # Beside another separator, a comma within a number is a decimal one.
    cells = re.split(r"[;\s]+", line)
    if len(cells) >= 8 and not any(cell.startswith(",") or cell.endswith(",") for cell in cells):
        return [cell.replace(",", ".") for cell in cells if cell]
    return [cell for cell in re.split(r"[,;\s]+", line) if cell]


def _check_headings(path: Path, line: str) -> None:
    if line.rstrip().endswith("; unscaled"):
        raise InputError(f"{path}: these poses are unscaled, not in metres")
    order = "".join(re.findall(r"(?<![a-z])t?(q?[xyzw])(?![a-z])", line.lower().replace("q_", "q")))
    if "qw" in order and len(order) == 11 and order != "xyzqxqyqzqw":
        raise InputError(f"{path}: its columns must be in the order `seconds x y z qx qy qz qw`")
