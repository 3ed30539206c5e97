"""`ssle train`, `export` and `evaluate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ssle_cli.commands.options import Device, Minutes, Output, RigName, Steps, given
from ssle_common.errors import InputError
from ssle_common.extras import need
from ssle_ros.devices import torch_device


def train(
    config: Annotated[
        str, Argument(help="A config file, or a preset: compact, finetune, paper and others.")
    ],
    output: Output,
    data: Annotated[
        list[Path] | None, Option(metavar="SET", help="In place of the config's sets; repeatable.")
    ] = None,
    start_from: Annotated[
        str | None, Option(metavar="FILE", help="A checkpoint to fine-tune, or 'shipped'.")
    ] = None,
    steps: Steps = None,
    minutes: Minutes = None,
    device: Device = "auto",
) -> None:
    """Train a depth network. The same command resumes an interrupted run."""
    need("train")
    from ssle_cli.progress import say
    from ssle_ros.training import run
    from ssle_ros.training.config import load_config
    from ssle_ros.training.world import join_world

    changes = given(sets=list(map(str, data)) if data else None, start_from=start_from)
    settings = load_config(config, changes, given(steps=steps, minutes=minutes))
    with join_world(torch_device(device)) as world:
        run.train(settings, output, world, say if world.first else lambda _: None)


def export(
    checkpoint: Annotated[
        str, Argument(help="A training run's folder, a checkpoint, or 'shipped'; or an ONNX file.")
    ],
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="The ONNX file to write.")
    ] = None,
    engine: Annotated[
        bool, Option("--engine", help="Build and check its TensorRT engine, for --rig on this GPU.")
    ] = False,
    rig: RigName = None,
) -> None:
    """Write a checkpoint as the files that `ssle depth` and the depth node load."""
    is_graph = checkpoint.lower().endswith(".onnx")
    if bool(rig) != engine:
        raise InputError("an engine is built for one rig: give both --engine and --rig FILE")
    if output and (is_graph or output.suffix.lower() != ".onnx"):
        raise InputError(f"{output}: give a checkpoint, and a name that ends in .onnx")
    if not (output or (engine and (is_graph or checkpoint == "shipped"))):
        raise InputError("give -o FILE.onnx; or --engine, with 'shipped' or an ONNX file")
    from ssle_cli.work.export import build_engine, write_model

    if output:
        need("train")
        write_model(checkpoint, output)
    if rig:
        build_engine(output or (Path(checkpoint) if is_graph else None), rig)


def evaluate(
    data: Annotated[Path, Argument(metavar="SET", help="From `ssle collect` or `ssle simulate`.")],
    models: Annotated[
        list[str] | None,
        Argument(
            metavar="[MODEL]...",
            help="Training runs, checkpoints, 'shipped' or 'demodulation'. Default: the last two.",
        ),
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="DIR", help="For the scores and pictures.")
    ] = None,
    hub: Annotated[
        list[str] | None, Option(metavar="NAME", help="A hub model or its folder; repeatable.")
    ] = None,
    rig: Annotated[str | None, Option(metavar="FILE", help="Default: the set's.")] = None,
    device: Device = "auto",
) -> None:
    """Score methods on the scenes of a set that none of them was trained on."""
    need("train")
    if hub:
        need("hub")
    from ssle_cli.progress import say
    from ssle_common.files import make_folder, write_file
    from ssle_ros.evaluation import report
    from ssle_ros.evaluation.evaluate import evaluate, held_out
    from ssle_ros.evaluation.methods import PLAIN, hub_method, own_method
    from ssle_ros.reference.pairs import load_pairs
    from ssle_ros.training.checkpoint import SHIPPED

    device, pair_set = torch_device(device), load_pairs(data, rig, say)
    methods = [own_method(name, pair_set.rig, device) for name in models or (SHIPPED, PLAIN)]
    methods += [hub_method(name, device) for name in hub or ()]
    pairs, range_m = held_out(pair_set, methods), pair_set.rig.working_range_m
    scenes = len({pair.scene for pair in pairs})
    say(f"{data}: scoring {len(pairs)} of {len(pair_set.pairs)} frames, from {scenes} scenes")
    if output:
        make_folder(output)
    results = [evaluate(method, pairs, range_m) for method in methods]
    print(table := report.table(results), end="")
    if output:
        write_file(output / "table.md", table.encode())
        write_file(output / "scores.json", report.as_json(results, pairs))
        write_file(output / "error_by_distance.png", report.distance_plot(results))
        write_file(output / "frames.png", report.pictures(results, pairs, range_m))
