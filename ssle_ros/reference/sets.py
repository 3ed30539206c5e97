"""A set on disk: raw frames, a depth image for each, and the rig that took them."""

import json
from pathlib import Path

import numpy as np

from ssle_common.errors import InputError
from ssle_common.files import (
    files_in,
    make_folder,
    read_file,
    write_file,
    write_image,
)
from ssle_common.rig import Rig, save_rig
from ssle_common.sources import IMAGE_SUFFIXES, read_as_stored

SET_FORMAT_VERSION = 1
DEPTH_UNITS_PER_M = 50_000


def start_set(folder: Path, rig: Rig, unrelated: bool = False) -> None:
    """`unrelated` says that every frame shows a scene of its own."""
    make_folder(folder / "depth")
    save_rig(rig, folder / "rig.yaml")
    content = {"format_version": SET_FORMAT_VERSION, "unrelated": unrelated}
    write_file(folder / "set.json", json.dumps(content).encode())


def write_depth(folder: Path, name: str, depth_m: np.ndarray) -> None:
    """What is NaN, or too far to store, becomes 0."""
    depth = np.round(depth_m * DEPTH_UNITS_PER_M)
    write_image(folder / "depth" / f"{name}.png", np.where(depth < 2**16, depth, 0).astype("u2"))


def read_depth(path: Path) -> np.ndarray:
    """float32 in metres; NaN for none."""
    depth = read_as_stored(path)
    if depth.dtype != np.uint16 or depth.ndim != 2:
        raise InputError(f"{path}: not a 16-bit grey image of depth in mm × 50")
    return np.where(depth > 0, depth / np.float32(DEPTH_UNITS_PER_M), np.float32(np.nan))


def scene_of(name: str) -> str:
    """The name up to its last underscore, so that names with none share a scene."""
    return name.rpartition("_")[0].casefold()


def is_unrelated(folder: Path) -> bool:
    """Whether every frame shows a scene of its own."""
    content = {"format_version": SET_FORMAT_VERSION}
    if (path := folder / "set.json").exists():
        text = read_file(path, 2**16, "a set's description")
        try:
            content = dict(json.loads(text))
        except (TypeError, ValueError, RecursionError) as error:
            raise InputError(f"{path}: not a JSON object") from error
    if content.get("format_version") != SET_FORMAT_VERSION:
        raise InputError(f"{path}: not a set of format {SET_FORMAT_VERSION}")
    return content.get("unrelated") is True


def partners(
    images: Path, others: Path, suffixes: set[str] = IMAGE_SUFFIXES
) -> dict[str, tuple[Path, Path]]:
    """By name, each image and the file of that name in `others`. One left over is refused."""
    first, second = _by_stem(images, IMAGE_SUFFIXES), _by_stem(others, suffixes)
    for files, wanted, folder in ((first, second, others), (second, first, images)):
        if alone := [path for stem, path in files.items() if stem not in wanted]:
            more = f", nor have {len(alone) - 1} more files" * (len(alone) > 1)
            raise InputError(f"{alone[0]}: has no partner of that name in {folder}{more}")
    return {path.stem: (path, second[stem]) for stem, path in first.items()}


def _by_stem(folder: Path, suffixes: set[str]) -> dict[str, Path]:
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    files: dict[str, Path] = {}
    for path in files_in(folder, suffixes):
        if files.setdefault(path.stem.casefold(), path) != path:
            raise InputError(f"{path}: has the same name as {files[path.stem.casefold()].name}")
    if not files:
        raise InputError(f"{folder}: holds no {', '.join(sorted(suffixes))} files")
    return files
