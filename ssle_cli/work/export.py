"""`ssle export`: a checkpoint as the files of every back end, and its TensorRT engine."""

from pathlib import Path

from ssle_cli.progress import say, write_keeping
from ssle_common.errors import InputError, WorkError
from ssle_ros.depth.backends.choice import Chooser
from ssle_ros.depth.backends.onnx_runtime import int8_path
from ssle_ros.depth.carrier import Carrier, load_depth_rig


def write_model(checkpoint: str, output: Path) -> None:
    # These load torch.
    from ssle_ros.training.checkpoint import CHECKPOINT, checkpoint_path, load_checkpoint
    from ssle_ros.training.export import onnx_graph
    from ssle_ros.training.quantise import int8_graph

    network, history = load_checkpoint(weights := checkpoint_path(checkpoint))
    content, beside = weights.read_bytes(), output.with_suffix(".safetensors")
    if beside.name == CHECKPOINT and beside.exists() and beside.read_bytes() != content:
        raise InputError(f"{beside}: is another checkpoint, so give the model another name")
    write_keeping(output, graph := onnx_graph(network, history))
    write_keeping(beside, content)
    # In the other networks, all of the depth passes through the trunk.
    if network.config.kind == "phase":
        write_keeping(int8_path(output), int8_graph(graph))
    say(f"wrote {output}, and the other back ends' files beside it")


def build_engine(model: Path | None, rig_name: str) -> None:
    """The one that `backend: auto` would take: in FP16 if that passes its check, else in FP32."""
    chooser = Chooser(Carrier(load_depth_rig(rig_name)), model, say=say)
    for trial in chooser.tensorrt_trials():
        print(trial)
        if trial.backend:
            return
    raise WorkError("there is no TensorRT engine that passes its check")
