"""The `ssle endovggt` commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from ssle_cli.commands.options import Backbone, Device, Minutes, Output, Steps, given
from ssle_common.errors import WorkError
from ssle_common.extras import need
from ssle_ros.devices import torch_device

if TYPE_CHECKING:
    from endovggt_ros.data.clip import ClipRef
    from endovggt_ros.training.config import SweepConfig

app = typer.Typer(help="Train, score and ablate the multi-frame network.", no_args_is_help=True)

Config = Annotated[
    str, Argument(help="A config file, or a preset: small, finetune, large, ablation.")
]
Data = Annotated[
    list[Path] | None,
    Option(
        metavar="FOLDER",
        help="SCARED, EndoNeRF or EndoSLAM, in place of the config's sets; repeatable.",
    ),
]
TestClips = Annotated[int, Option(min=1, max=100_000, help="How many to score.")]
Cache = Annotated[
    Path | None, Option(metavar="DIR", help="For prepared clips. Default: in the output folder.")
]


@app.command()
def train(
    config: Config,
    output: Output,
    data: Data = None,
    start_from: Annotated[
        str | None, Option(metavar="FILE", help="A checkpoint to fine-tune, 'shipped' or 'vggt'.")
    ] = None,
    steps: Steps = None,
    minutes: Minutes = None,
    cache: Cache = None,
    device: Device = "auto",
) -> None:
    """Train the network. The same command resumes an interrupted run."""
    settings = _settings(config, data, start_from, steps, minutes)
    _train({output: settings}, cache or output / "clips", device)


@app.command()
def evaluate(
    data: Annotated[
        str, Argument(metavar="white|stripes|FOLDER", help="Simulated sweeps, or a data set.")
    ],
    models: Annotated[
        list[str] | None,
        Argument(
            metavar="[MODEL]...",
            help="Training runs, checkpoints, 'vggt' or 'shipped', the default.",
        ),
    ] = None,
    hub: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A hub model of single-frame depth; repeatable."),
    ] = None,
    clips: TestClips = 50,
    frames: Annotated[int, Option(min=1, max=64, help="In a clip.")] = 4,
    frame_step: Annotated[int, Option(min=1, max=1000, help="Between them, in a data set.")] = 5,
    backbone: Backbone = "",
    device: Device = "auto",
) -> None:
    """Score networks alone, with no geometric refinement, on clips that they have not seen."""
    need("endovggt")
    if hub:
        need("hub")
    from endovggt_ros.training.evaluate import test_clips

    names = {name: name for name in models or ["shipped"]}
    print(
        _table(names, hub or [], test_clips(data, clips, frames, frame_step), backbone, device),
        end="",
    )


@app.command()
def ablate(
    output: Output,
    config: Config = "ablation",
    data: Data = None,
    test: Annotated[
        str, Option(metavar="white|stripes|FOLDER", help="What to score on.")
    ] = "white",
    clips: TestClips = 50,
    neighbours: Annotated[
        list[int] | None, Option("-k", min=1, max=100, help="Repeatable. Default: 2, 5, 9, 13, 18.")
    ] = None,
    seeds: Annotated[int, Option(min=1, max=100, help="For DeGAT off and on.")] = 3,
    steps: Steps = None,
    cache: Cache = None,
    device: Device = "auto",
) -> None:
    """Train and score every placement of DeGAT, and several K. The same command resumes."""
    need("endovggt")
    settings = _settings(config, data, None, steps, None)
    from endovggt_ros.training.ablation import variants
    from endovggt_ros.training.evaluate import test_clips
    from ssle_common.files import write_file

    scored = test_clips(test, clips, settings.frames, settings.frame_step)
    runs = variants(settings, neighbours or (2, 5, 9, 13, 18), seeds)
    _train({output / name: each for name, each in runs.items()}, cache or output / "clips", device)
    print(
        table := _table({name: str(output / name) for name in runs}, [], scored, "", device), end=""
    )
    write_file(output / "table.md", table.encode())


def _settings(
    config: str,
    data: list[Path] | None,
    start_from: str | None,
    steps: int | None,
    minutes: float | None,
) -> "SweepConfig":
    need("endovggt")
    from endovggt_ros.training.config import load_config

    changes = given(sets=list(map(str, data)) if data else None, start_from=start_from)
    return load_config(config, changes, given(steps=steps, minutes=minutes))


def _train(runs: "dict[Path, SweepConfig]", cache: Path, device: str) -> None:
    from endovggt_ros.training.run import train
    from ssle_cli.progress import say
    from ssle_ros.training.world import join_world

    with join_world(torch_device(device)) as world:
        for output, settings in runs.items():
            train(settings, output, cache, world, say if world.first else lambda _: None)
            world.wait_for_all()


def _table(
    models: dict[str, str], hub: list[str], clips: "list[ClipRef]", backbone: str, device: str
) -> str:
    from endovggt_ros.training import evaluate
    from endovggt_ros.training.scores import load_lpips
    from ssle_cli.progress import say

    try:
        lpips = load_lpips()
    except WorkError as error:
        say(str(error))
        lpips = None
    device = torch_device(device)
    methods = evaluate.network_methods(models, backbone, device, lpips)
    methods += [evaluate.hub_method(name, device) for name in hub] + [evaluate.still_method(lpips)]
    return evaluate.table(methods, evaluate.evaluate(methods, clips))
