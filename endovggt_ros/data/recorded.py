"""The public data sets, as their makers lay them out: SCARED, EndoNeRF and EndoSLAM."""

import csv
import json
import re
import zipfile
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from endovggt_ros.data.clip import ClipRef
from endovggt_ros.data.recording import Recording
from ssle_common.errors import InputError
from ssle_common.files import files_in, natural_order
from ssle_common.robot.poses import from_quaternion
from ssle_common.sources import IMAGE_SUFFIXES, read_as_stored, read_image

SCARED_FOCAL_SHARES = (0.82, 1.02)
"""Of the width and the height: what the preprocessed copies assume, which have no calibration."""
UNITY_TO_OPENCV = np.diag((1.0, -1.0, 1.0, 1.0))
UNITY_COLUMNS = ("tx", "ty", "tz", "rx", "ry", "rz", "rw")
ARM_COLUMNS = (*(f"trans_{axis}" for axis in "xyz"), *(f"quot_{axis}" for axis in "xyzw"))


def recorded_clips(folder: Path, frames: int, step: int) -> list[ClipRef]:
    """Of every sequence in or below `folder`. Raises `InputError`."""
    if not (recordings := _recordings(folder) if folder.is_dir() else []):
        raise InputError(f"{folder}: holds no sequence of SCARED, EndoNeRF or EndoSLAM")
    return [clip for recording in recordings for clip in recording.clips(frames, step)]


def _recordings(folder: Path) -> list[Recording]:
    marks: dict[str, Callable[[Path], Recording]] = {
        "data/frame_data*": _scared_sequence,
        "left_depth_map.tiff": _scared_keyframe,
        "poses_bounds.npy": _endonerf,
        "Frames": _endoslam,
    }
    for mark, read in marks.items():
        if any(folder.glob(mark)):
            try:
                return [read(folder)]
            except InputError:
                raise
            except (
                OSError,
                ValueError,
                LookupError,
                EOFError,
                TypeError,
                zipfile.BadZipFile,
            ) as error:
                raise InputError(
                    f"{folder}: a file of this sequence is damaged: {error}"
                ) from error
    below = sorted((each for each in folder.iterdir() if each.is_dir()), key=natural_order)
    return [recording for each in below for recording in _recordings(each)]


def _scared_keyframe(folder: Path) -> Recording:
    image, points = _rgb(folder / "Left_Image.png"), folder / "left_depth_map.tiff"
    camera = _scared_camera(folder, image)
    return Recording(
        folder,
        np.eye(4)[None],
        lambda _: image,
        lambda _: np.atleast_3d(read_as_stored(points))[..., 0],
        *camera,
    )


def _scared_sequence(folder: Path) -> Recording:
    """The original with its archives unpacked, or the copy of EndoDAC or of AF-SfMLearner."""
    records = files_in(folder / "data/frame_data", [".json"])
    points = _images(folder / "data/scene_points") or _images(folder / "image_02/data/groundtruth")
    if not records or not points:
        raise InputError(
            f"{folder}: unpack frame_data and scene_points, each into data/ under its name"
        )
    files = _images(folder / "data/left") or _images(folder / "image_02/data")
    _check_counts(folder, poses=records, depths=points, images=files or points)

    def image(index: int) -> np.ndarray:
        if files:
            return _rgb(files[index])
        video = cv2.VideoCapture(str(folder / "data/rgb.mp4"), cv2.CAP_FFMPEG)
        video.set(cv2.CAP_PROP_POS_FRAMES, index)
        found, both = video.read()
        if not found:
            raise InputError(f"{folder / 'data/rgb.mp4'}: missing, or has no frame {index}")
        return cv2.cvtColor(both[: len(both) // 2], cv2.COLOR_BGR2RGB)

    first = image(0)
    T_camera_world = np.array([json.loads(each.read_bytes())["camera-pose"] for each in records])
    return Recording(
        folder,
        np.linalg.inv(T_camera_world),
        image,
        lambda index: np.atleast_3d(read_as_stored(points[index]))[: len(first), :, 0],
        *_scared_camera(folder, first),
    )


def _scared_camera(folder: Path, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if not (path := folder / "endoscope_calibration.yaml").exists():
        size = np.array(image.shape[1::-1])
        return _K(*size * SCARED_FOCAL_SHARES, *(size - 1) / 2), np.zeros(5)
    try:
        file = cv2.FileStorage(str(path), cv2.FILE_STORAGE_READ)
        return file.getNode("M1").mat().astype(float), file.getNode("D1").mat().astype(float)
    except (cv2.error, SystemError, AttributeError) as error:
        raise InputError(f"{path}: not an OpenCV file with M1 and D1") from error


def _endonerf(folder: Path) -> Recording:
    table = np.load(folder / "poses_bounds.npy")[:, :15].reshape(-1, 3, 5)
    files, depths, masks = (_images(folder / name) for name in ("images", "depth", "masks"))
    _check_counts(folder, poses=list(table), images=files, depths=depths, masks=masks)
    down, right, back, position, sizes = table.transpose(2, 0, 1)
    T = np.tile(np.eye(4), (len(table), 1, 1))
    T[:, :3] = np.stack((right, down, -back, position), -1)
    height, width, focal = sizes[0]

    def depth(index: int) -> np.ndarray:
        tool, given = (
            read_image(masks[index]) > 127,
            np.atleast_3d(read_as_stored(depths[index]))[..., 0],
        )
        if tool.shape != given.shape:
            raise InputError(f"{masks[index]}: differs in size from {depths[index].name}")
        return np.where(tool, 0, given)

    K = _K(focal, focal, (width - 1) / 2, (height - 1) / 2)
    return Recording(folder, T, lambda index: _rgb(files[index]), depth, K)


def _endoslam(folder: Path) -> Recording:
    """The real cameras have no depth, and UnityCam's has a unit of its own."""
    files = _images(folder / "Frames")
    tables = sorted(
        path for path in folder.glob("Poses/[!.~]*") if path.suffix in (".csv", ".xlsx")
    )
    if not files or not tables:
        raise InputError(f"{folder}: needs images in Frames, and a .csv or .xlsx table in Poses")
    rows, depths = _rows(tables[0]), _images(folder / "Pixelwise Depths")
    if rows and "imageframe" in rows[0]:
        poses = {int(float(row["imageframe"])): _pose(row, ARM_COLUMNS) for row in rows}
    else:
        flip = UNITY_TO_OPENCV
        poses = {n: flip @ _pose(row, UNITY_COLUMNS) @ flip for n, row in enumerate(rows)}
    by_number = {_number(file): file for file in depths}
    files = [f for f in files if _number(f) in poses and (not depths or _number(f) in by_number)]
    if not files:
        raise InputError(f"{tables[0]}: no row has the number of a frame")
    return Recording(
        folder,
        np.array([poses[_number(file)] for file in files]),
        lambda index: _rgb(files[index]),
        (lambda index: _rgb(by_number[_number(files[index])])[..., 0]) if depths else None,
        _endoslam_camera(folder),
        one_unit=False,
    )


def _endoslam_camera(folder: Path) -> np.ndarray:
    """Its `cam.txt` holds either the matrix's nine numbers, or lines such as `fx: 957.4`."""
    places = (folder, *folder.resolve().parents[:2])
    if not (paths := [path for place in places for path in place.glob("Calibration/cam.txt*")]):
        raise InputError(
            f"{folder}: there is no Calibration/cam.txt in it or up to two levels above"
        )
    text, number = paths[0].read_text("utf-8-sig"), r"[-+]?\d+\.?\d*(?:e[-+]?\d+)?"
    if named := dict(re.findall(rf"([fc][xy])\s*[:=]\s*({number})", text.lower())):
        return _K(*(float(named[key]) for key in ("fx", "fy", "cx", "cy")))
    return np.array(re.findall(number, text.lower())[:9], float).reshape(3, 3)


def _rows(path: Path) -> list[dict[str, str]]:
    """By lower-case heading, without the rows that lack a value."""
    if path.suffix == ".xlsx":
        import openpyxl  # Only this data set needs it.

        rows = list(
            openpyxl.load_workbook(path, read_only=True, data_only=True).worksheets[0].values
        )
    else:
        rows = list(csv.reader(path.read_text("utf-8-sig").splitlines()))
    names, *rest = ([str(v).strip().lower() for v in row if v not in (None, "")] for row in rows)
    return [dict(zip(names, row, strict=True)) for row in rest if len(row) == len(names)]


def _pose(row: dict[str, str], columns: tuple[str, ...]) -> np.ndarray:
    values = [float(row[column]) for column in columns]
    return from_quaternion(values[:3], values[3:])


def _number(file: Path) -> int:
    return int(re.findall(r"\d+", file.stem)[-1])


def _K(fx: float, fy: float, cx: float, cy: float) -> np.ndarray:
    return np.array(((fx, 0, cx), (0, fy, cy), (0, 0, 1)))


def _images(folder: Path) -> list[Path]:
    return files_in(folder, IMAGE_SUFFIXES)


def _check_counts(folder: Path, **parts: list) -> None:
    if len({len(part) for part in parts.values()}) > 1:
        counts = ", ".join(f"{len(part)} {name}" for name, part in parts.items())
        raise InputError(f"{folder}: files are missing: it has {counts}")


def _rgb(path: Path) -> np.ndarray:
    return read_image(path, color=True)
