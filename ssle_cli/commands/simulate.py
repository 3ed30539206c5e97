"""`ssle simulate`."""

from typing import Annotated

from typer import Option

from ssle_cli.commands.options import Device, Held, Output, Seed, Storage, metres
from ssle_common.extras import need
from ssle_ros.devices import torch_device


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
    need("sim")
    from ssle_calib_ros.calibration.board import Board, parse_size
    from ssle_cli.work.simulate import write_simulation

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
