"""The commands and their options. Each loads its work only when it runs, so help is instant."""

from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from ssle_cli import (
    bench_app,
    collect_app,
    endovggt_app,
    lens_app,
    mask_app,
    model_app,
    options,
    robot_app,
)
from ssle_cli.options import (
    RECONSTRUCT_MODULES,
    AngleJoint,
    AngleTopicName,
    Device,
    HandEye,
    Held,
    Input,
    Json,
    Output,
    RigName,
    Seed,
    Serial,
    Topic,
    View,
    metres,
    need,
    open_input,
)
from ssle_common.errors import InputError
from ssle_ros.devices import torch_device

app = typer.Typer(
    help="Metric depth from a laparoscope with a passive stripe projector.",
    no_args_is_help=True,
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


app.add_typer(lens_app.app, name="lens")
app.add_typer(mask_app.app, name="mask")
app.add_typer(collect_app.app, name="collect")
app.add_typer(endovggt_app.app, name="endovggt")


class Model(StrEnum):
    auto = "auto"
    division = "division"
    brown = "brown"
    rational = "rational"
    fisheye = "fisheye"


class Storage(StrEnum):
    mcap = "mcap"
    sqlite3 = "sqlite3"


@app.command()
def demo(
    output: Output = Path("out/demo"),
    seconds: Annotated[float, Option(min=1, max=600, help="How long to measure.")] = 5.0,
    seed: Annotated[int | None, Option(min=0, max=2**31 - 1, help="Picks another scene.")] = None,
    view: View = False,
) -> None:
    """Run the nodes on the simulated scope; report rate, latency and error."""
    need("ros", "rclpy")
    need("sim", "torch", "matplotlib")
    if view:
        need("view", "rerun")
    from ssle_cli.demo import run_demo

    run_demo(output, seconds, seed, view)


@app.command()
def run(
    source: Annotated[
        str, Option(metavar="flir|sim|topic|INPUT", help="'topic' starts no camera node.")
    ] = "sim",
    rig: RigName = None,
    topic: Annotated[
        str | None, Option(help="The image topic, of a bag or for '--source topic'.")
    ] = None,
    params: Annotated[
        Path | None, Option(metavar="FILE", help="ROS parameters, on top of the defaults.")
    ] = None,
    reconstruct: Annotated[
        bool, Option("--reconstruct", help="Fuse the frames into one cloud.")
    ] = False,
    serial: Serial = "",
    handeye: HandEye = None,
    arm: Annotated[
        bool, Option("--arm", help="Also publish the arm: a simulated UR5, or a bag's.")
    ] = False,
    view: View = False,
    backend: options.BackendName = None,
    one_process: Annotated[
        bool, Option("--one-process", help="For the camera, tracker and depth nodes.")
    ] = False,
) -> None:
    """Run the nodes until interrupted."""
    need("ros", "rclpy")
    if reconstruct:
        need("reconstruct", *RECONSTRUCT_MODULES)
    if source == "sim":
        need("sim", "torch")
    if view:
        need("view", "rerun")
    from ssle_cli.graph import run_graph
    from ssle_cli.plan import Request, plan_graph

    names = (rig or "", topic or "", str(params or ""), serial, handeye or "")
    request = Request(source, *names, backend or "", reconstruct=reconstruct, arm=arm, view=view)
    run_graph(plan_graph(request), one_process)


@app.command()
def track(
    input_path: Input,
    as_json: Json = False,
    rig: RigName = None,
    topic: Topic = None,
    angle_topic: AngleTopicName = None,
    angle_joint: AngleJoint = "",
) -> None:
    """Find the scope's boundary and notch on each frame."""
    from ssle_cli.track import track_frames

    track_frames(open_input(input_path, topic, angle_topic, angle_joint), rig, as_json)


@app.command()
def depth(
    input_path: Input,
    output: Output,
    rig: RigName = None,
    topic: Topic = None,
    angle_topic: AngleTopicName = None,
    angle_joint: AngleJoint = "",
    model: Annotated[
        Path | None, Option(metavar="FILE", help="From `ssle export`. Default: the shipped one.")
    ] = None,
    bag: Annotated[Storage | None, Option(help="Write a rosbag of the topics, not files.")] = None,
    handeye: HandEye = None,
    backend: options.BackendName = None,
) -> None:
    """Write a point cloud, a depth image and a preview for each frame."""
    if not rig:
        raise InputError("depth needs a calibration: give --rig FILE, or --rig reference")
    if handeye and not bag:
        raise InputError("--handeye needs --bag: the files are in the camera's own frame")
    from ssle_cli.depth import open_pipeline, write_bag, write_files

    source = open_input(input_path, topic, angle_topic, angle_joint)
    pipeline = open_pipeline(rig, model, backend)
    if bag:
        write_bag(source, pipeline, output, bag, handeye)
    else:
        write_files(source, pipeline, output)


@app.command()
def calibrate(
    board: options.BoardSize,
    square_mm: options.SquareMm,
    input_path: Annotated[
        Path | None,
        Argument(metavar="INPUT", help="Images, a video, a rosbag, or 'topic' for live."),
    ] = None,
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE", help="The rig file to write.")
    ] = Path("rig.yaml"),
    pattern: options.PatternName = None,
    dictionary: options.Dictionary = options.USUAL_DICTIONARY,
    marker_mm: options.MarkerMm = None,
    model: Annotated[Model, Option(help="Of the lens's distortion.")] = Model.auto,
    projector: Annotated[
        bool | None,
        Option(help="Calibrate it too. Default: if images are named X_board and X_stripes."),
    ] = None,
    range_mm: Annotated[
        tuple[float, float] | None,
        Option(metavar="NEAR FAR", help="The working range. Default: around the boards."),
    ] = None,
    view_angle_deg: Annotated[float, Option(min=-90, max=90, help="30 for a 30° scope.")] = 0,
    fixed: Annotated[bool, Option("--fixed", help="The scope never turns on its head.")] = False,
    topic: Topic = None,
    angle_topic: AngleTopicName = None,
    angle_joint: AngleJoint = "",
    page: Annotated[
        Path | None, Option("--print", metavar="FILE", help="Only write the board, as PDF or PNG.")
    ] = None,
) -> None:
    """Calibrate the lens, and the projector, from images of a board."""
    given, boards = options.boards_of(board, square_mm, pattern, dictionary, marker_mm)
    if page and not input_path:
        from ssle_calib_ros.calibration.printing import board_page
        from ssle_cli.progress import write_keeping

        return write_keeping(page, board_page(given, page))
    if page or not input_path:
        raise InputError("give either INPUT to calibrate from, or --print FILE for a board")
    if fixed and angle_topic:
        raise InputError("--fixed says that the scope does not turn, so it takes no --angle-topic")
    from ssle_cli.calibrate import Job, run_calibration

    job = Job(boards, output, model.value, fixed, projector, metres(range_mm), view_angle_deg)
    return run_calibration(open_input(input_path, topic, angle_topic, angle_joint, True), job)


@app.command()
def simulate(
    output: Output,
    frames: Annotated[int, Option(min=1, max=100_000, help="How many.")] = 8,
    rig: Annotated[
        str, Option(metavar="FILE", help="A rig file, 'reference' or 'random'.")
    ] = "reference",
    seed: Seed = 0,
    bag: Annotated[Storage | None, Option(help="Write a rosbag, not image files.")] = None,
    turn_deg: Annotated[
        float | None,
        Option(
            min=-180,
            max=180,
            help="Show one scene, and turn the scope by this much a frame. Bags default to 3; "
            "image files to unrelated scenes.",
        ),
    ] = None,
    sweep: Annotated[
        int | None,
        Option(min=2, metavar="FRAMES", help="Show one scene, from a loop of this many frames."),
    ] = None,
    white: Annotated[
        bool, Option("--white", help="Light it with a lamp, not with stripes.")
    ] = False,
    size: Annotated[str, Option(metavar="WxH", help="Of the frames.")] = "1440x1080",
    range_mm: Annotated[
        tuple[float, float] | None,
        Option(metavar="NEAR FAR", help="Where the scene lies. Default: the working range."),
    ] = None,
    device: Device = "cpu",
    board: Annotated[
        str | None, Option(metavar="CxR", help="Show a chessboard instead, in --frames pairs.")
    ] = None,
    square_mm: Annotated[float, Option(help="Of that board.")] = 5.0,
    ur5: Annotated[
        Held | None, Option(help="Ride a UR5 that holds this part, and write a bag with its poses.")
    ] = None,
) -> None:
    """Write simulated frames, their exact truth and their rig file."""
    need("sim", "torch")
    from ssle_calib_ros.calibration.board import Board, parse_size
    from ssle_cli.simulate import write_simulation

    shown = Board(*parse_size(board), square_mm / 1000) if board else None
    write_simulation(
        output,
        frames,
        rig,
        seed,
        bag,
        turn_deg,
        sweep,
        white,
        size,
        metres(range_mm),
        torch_device(device),
        shown,
        ur5,
    )


COMMANDS: tuple[Callable[..., None], ...] = (
    endovggt_app.reconstruct,
    robot_app.handeye,
    robot_app.doctor,
    model_app.train,
    model_app.export,
    model_app.evaluate,
    bench_app.bench,
)
for command in COMMANDS:
    app.command()(command)
