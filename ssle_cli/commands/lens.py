"""The `ssle lens` commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from ssle_cli.commands.options import (
    AngleJoint,
    AngleTopicName,
    LiveInput,
    OutputFile,
    Topic,
    open_input,
)
from ssle_common.errors import InputError, WorkError

if TYPE_CHECKING:
    from ssle_common.rig import Optics

app = typer.Typer(help="Keep, share, average and recognise lens descriptors.", no_args_is_help=True)

Folder = Annotated[
    Path | None,
    Option(
        metavar="DIR",
        envvar="SSLE_LENSES",
        help="Of the known lenses. Default: ~/.local/share/ssle/lenses.",
    ),
]
File = Annotated[str, Argument(metavar="FILE", help="A rig file, or 'reference'.")]


@app.command()
def add(
    file: File,
    name: Annotated[str, Option(help="Default: the file's.", show_default=False)] = "",
    folder: Folder = None,
) -> None:
    """Put a lens among the known ones."""
    from ssle_calib_ros.lenses.library import add_lens, default_folder

    print(add_lens(folder or default_folder(), name or Path(file).stem, _load(file)))


@app.command("list")
def list_lenses(folder: Folder = None) -> None:
    """Show the known lenses."""
    from ssle_common.rig import Rig

    for path, optics in _known(folder).items():
        lens, q = optics.lens, optics.lens.rotation_center_radii
        print(
            f"{path}: f {lens.focal_length_radii:.4f}, {lens.distortion.model}, "
            f"Q {f'({q[0]:.4f}, {q[1]:.4f})' if q else 'unknown'}, notches: {len(lens.notches)}"
            f"{', with projector' * isinstance(optics, Rig)}"
        )


@app.command()
def qr(file: File, output: OutputFile) -> None:
    """Write a lens's QR code as a PNG."""
    from ssle_calib_ros.lenses.qr import qr_png
    from ssle_cli.progress import write_keeping

    if output.suffix.lower() != ".png":
        raise InputError(f"{output}: the code is written as .png")
    write_keeping(output, qr_png(_load(file)))


@app.command()
def read(
    image: Annotated[Path, Argument(help="A photograph or scan of the code.")], output: OutputFile
) -> None:
    """Turn a lens's QR code back into a rig file."""
    from ssle_calib_ros.lenses.qr import read_qr

    _save(read_qr(image), output)


@app.command()
def batch(
    files: Annotated[list[Path], Argument(help="Rig files, or folders of them.")],
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="For the mean descriptor.")
    ] = None,
) -> None:
    """Give the mean and variance of a batch of lenses."""
    from ssle_calib_ros.lenses.batch import batch_mean, batch_table
    from ssle_cli.progress import say
    from ssle_common.rig import Optics, load_optics

    members = {}
    for file in files:
        for path, optics in (_known(file) if file.is_dir() else {file: load_optics(file)}).items():
            # An earlier mean in the same folder is no member of the batch.
            if not (output and file.is_dir() and path.resolve() == output.resolve()):
                members[path.resolve()] = optics.lens
                if optics.lens.rotation_center_radii is None:
                    say(f"{path}: has no rotation centre, so the mean has none")
    mean = batch_mean(members)
    print(f"{len(members)} lenses", *batch_table(mean), sep="\n")
    if output:
        _save(Optics(format_version=1, lens=mean), output)


@app.command()
def identify(
    input_path: LiveInput,
    folder: Folder = None,
    pixel_aspect: Annotated[float, Option(min=0.7, max=1.45, help="Of this camera.")] = 1.0,
    topic: Topic = None,
    angle_topic: AngleTopicName = None,
    angle_joint: AngleJoint = "",
) -> None:
    """Print the file of the known lens that turns as this scope does."""
    from ssle_calib_ros.lenses.identify import keyframes, match_lens
    from ssle_cli.progress import readable_frames, say
    from ssle_common.lens import Head

    known, stretch = _known(folder), Head(pixel_aspect).stretch
    source = open_input(input_path, topic, angle_topic, angle_joint, may_be_live=True)
    if source.is_live:
        say("give the scope a slow full turn, or half of one and press Ctrl-C")
    if not (frames := keyframes(readable_frames(source), stretch)):
        raise WorkError(f"{input_path}: no frame shows a scope's boundary")
    matches = {path: match_lens(optics.lens, frames, stretch) for path, optics in known.items()}
    for path, match in matches.items():
        verdict = {True: "fits", False: "no", None: "cannot tell"}[match.fits]
        say(f"{path.stem}: {verdict}: {match.words}")
    fitting = [path for path, match in matches.items() if match.fits]
    if len(fitting) > 1:
        raise WorkError(f"{len(fitting)} known lenses fit, and cannot be told apart")
    if not fitting:
        unsure = any(match.fits is None for match in matches.values())
        raise WorkError("these frames do not tell the lens" if unsure else "no known lens fits")
    print(fitting[0])


def _load(file: str) -> "Optics":
    from ssle_cli.progress import say
    from ssle_common.lens import Head
    from ssle_common.rig import load_optics

    if (optics := load_optics(file)).head != Head():
        say(f"{file}: its head section is left out, since that holds for one camera only")
    return optics


def _known(folder: Path | None) -> "dict[Path, Optics]":
    from ssle_calib_ros.lenses.library import default_folder, known_lenses
    from ssle_cli.progress import say

    if not (known := known_lenses(folder := folder or default_folder(), say)):
        raise InputError(f"{folder}: holds no lenses; `ssle lens add` puts one there")
    return known


def _save(optics: "Optics", path: Path) -> None:
    from ssle_cli.progress import write_keeping
    from ssle_common.rig import rig_yaml

    write_keeping(path, rig_yaml(optics))
