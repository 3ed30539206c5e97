"""The folder of known lenses: one rig file for each, under its name."""

import os
import re
from dataclasses import replace
from pathlib import Path

from ssle_common.errors import InputError, Say
from ssle_common.files import files_in, make_folder
from ssle_common.lens import Head
from ssle_common.rig import Optics, load_optics, save_rig


def default_folder() -> Path:
    data = os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share"
    return Path(data) / "ssle" / "lenses"


def portable(optics: Optics) -> Optics:
    """Without what holds only for the head that it was calibrated on."""
    return replace(optics, head=Head())


def add_lens(folder: Path, name: str, optics: Optics) -> Path:
    """Never replaces another lens of that name."""
    if not re.fullmatch(r"\w[\w .+#()-]{0,79}", name):
        raise InputError(f"{name!r} is no name for a lens: use letters, digits and . + # ( ) -")
    path = folder / f"{name}.yaml"
    if path.exists() and load_optics(path) != portable(optics):
        raise InputError(f"{path}: another lens has this name; give --name, or delete that file")
    make_folder(folder)
    save_rig(portable(optics), path)
    return path


def known_lenses(folder: Path, say: Say) -> dict[Path, Optics]:
    """`say` is told of each YAML file that is no rig file."""
    lenses = {}
    for path in files_in(folder, (".yaml", ".yml")):
        try:
            lenses[path] = load_optics(path)
        except InputError as error:
            say(f"skipped {error}")
    return lenses
