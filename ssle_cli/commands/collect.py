"""The `ssle collect` commands."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from ssle_cli.commands.options import Output, OutputFile, Seed
from ssle_common.errors import InputError
from ssle_common.extras import need

app = typer.Typer(help="Gather frames with true depth from a Zivid camera.", no_args_is_help=True)

Rig = Annotated[str, Option("--rig", metavar="FILE", help="The scope's rig file.")]
StereoFile = Annotated[Path, Option(metavar="FILE", help="From `ssle collect stereo`.")]
Images = Annotated[Path, Argument(metavar="IMAGES", help="A folder of the scope's frames.")]
Clouds = Annotated[Path, Argument(metavar="CLOUDS", help="A PLY or PCD of each frame's name.")]
ImageTopic = Annotated[str | None, Option(help="Default: /ssle/camera/image_raw.")]
Zivid = Annotated[str, Option(metavar="NAMESPACE", help="Of the Zivid's driver.")]


@app.command()
def snap(output: Output, topic: ImageTopic = None, zivid: Zivid = "/") -> None:
    """Add one scope frame to DIR/images and one Zivid cloud to DIR/clouds."""
    need("ros")
    from ssle_cli.work.collect import snap_pair

    snap_pair(output, topic, zivid)


@app.command()
def stereo(
    images: Images,
    clouds: Clouds,
    rig: Rig,
    board: Annotated[str, Option(metavar="CxR", help="The chessboard's inner corners.")],
    output: OutputFile,
) -> None:
    """Find where the Zivid stands, from a chessboard at several tilts."""
    need("collect")
    from ssle_cli.work.collect import write_stereo

    write_stereo(images, clouds, rig, board, output)


@app.command()
def run(
    output: Output,
    rig: Rig,
    stereo: StereoFile,
    scene: Annotated[str, Option(help="A new name for each arrangement of the phantom.")],
    port: Annotated[str, Option(help="The Zaber stage's, such as /dev/ttyUSB0.")],
    positions_mm: Annotated[
        tuple[float, float], Option(metavar="FIRST LAST", help="Of the stage.")
    ],
    count: Annotated[int, Option(min=1, max=10_000, help="Of positions.")] = 19,
    home: Annotated[bool, Option("--home", help="Drive the stage to its home first.")] = False,
    step_um: Annotated[
        float | None, Option(min=1e-4, max=1e3, help="Its microstep, for use with no internet.")
    ] = None,
    settle_s: Annotated[float, Option(min=0, max=600, help="The wait after each move.")] = 1.0,
    topic: ImageTopic = None,
    zivid: Zivid = "/",
) -> None:
    """Step the stage through one scene. The same command resumes an interrupted run."""
    need("ros", "collect")
    import numpy as np

    from ssle_cli.work.collect import open_writer, step_through
    from ssle_ros.reference.capture_node import open_cameras
    from ssle_ros.reference.stage import open_stage

    if not np.isfinite((*positions_mm, settle_s, step_um or 0)).all():
        raise InputError("--positions-mm, --settle-s and --step-um must be finite")
    writer = open_writer(output, rig, stereo)
    missing = writer.plan(scene, (np.linspace(*positions_mm, count) / 1000).tolist())
    step_m = step_um and step_um / 1e6
    with (
        open_cameras(topic, zivid) as cameras,
        open_stage(port, missing.values(), home, step_m) as move,
    ):
        step_through(writer, missing, move, cameras.capture, settle_s)


@app.command("import")
def import_exports(
    images: Images,
    clouds: Clouds,
    output: Output,
    rig: Rig,
    stereo: StereoFile,
    scene: Annotated[
        str | None, Option(help="Of all these. Default: each name up to its last underscore.")
    ] = None,
) -> None:
    """Add saved frames and the Zivid's PLY or PCD exports to a set."""
    need("collect")
    from ssle_cli.work.collect import import_pairs, open_writer

    import_pairs(images, clouds, open_writer(output, rig, stereo), scene)


@app.command()
def simulate(
    output: Output,
    pairs: Annotated[int, Option(min=1, max=100_000, help="How many.")] = 722,
    count: Annotated[int, Option(min=1, max=10_000, help="Of positions in a scene.")] = 19,
    rig: Rig = "reference",
    seed: Seed = 0,
) -> None:
    """Calibrate and collect on a simulated bench, with no hardware and no ROS."""
    need("sim")
    from ssle_cli.work.collect import simulate_set

    simulate_set(output, rig, pairs, count, seed)
