"""Checkpoints, and the ONNX graph that the depth node loads."""

import dataclasses
import json
from pathlib import Path

import onnx
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from ssle_common.errors import InputError
from ssle_common.geometry import RECTIFIED_SIZE_PX
from ssle_common.rig import load_rig
from ssle_ros.depth.backend import MODEL_FORMAT_VERSION
from ssle_ros.depth.carrier import Carrier
from ssle_ros.depth.network import DepthNetwork, NetworkConfig
from ssle_ros.depth.stage import DepthStage

CHECKPOINT_FORMAT_VERSION = "1"


def save_checkpoint(network: DepthNetwork, path: Path) -> None:
    config = json.dumps(dataclasses.asdict(network.config))
    weights = {name: tensor.contiguous() for name, tensor in network.state_dict().items()}
    save_file(weights, path, {"format_version": CHECKPOINT_FORMAT_VERSION, "config": config})


def load_checkpoint(path: Path) -> DepthNetwork:
    with safe_open(path, "pt") as file:
        metadata = file.metadata() or {}
    if metadata.get("format_version") != CHECKPOINT_FORMAT_VERSION:
        raise InputError(f"{path}: not a checkpoint of format {CHECKPOINT_FORMAT_VERSION}")
    network = DepthNetwork(NetworkConfig(**json.loads(metadata["config"])))
    network.load_state_dict(load_file(path))
    return network.eval()


def export_onnx(network: DepthNetwork, path: Path) -> None:
    """Write the whole stage as one graph. The size of the carrier grid stays open."""
    maps = dataclasses.asdict(Carrier(load_rig("reference")).maps())
    image = torch.zeros(RECTIFIED_SIZE_PX, RECTIFIED_SIZE_PX, dtype=torch.uint8)
    per_cell = ("sample_index", "sample_weight", "cell_maps")
    open_axes = {name: dict.fromkeys((2, 3), torch.export.Dim.DYNAMIC) for name in per_cell}
    torch.onnx.export(
        DepthStage(network).cpu().eval(),
        (image, *map(torch.from_numpy, maps.values())),
        path,
        input_names=["image", *maps],
        output_names=["depth_m", "stddev_m"],
        dynamic_shapes=[open_axes.get(name) for name in ("image", *maps)],
        opset_version=18,
        external_data=False,
        verbose=False,
    )
    model = onnx.load(path)
    for graph_input in model.graph.input:
        for axis in open_axes.get(graph_input.name, ()):
            graph_input.type.tensor_type.shape.dim[axis].dim_param = "cells"
    # The exporter's notes hold sizes under its own names, and source paths.
    del model.graph.value_info[:]
    for part in (model.graph, *model.graph.node):
        del part.metadata_props[:]
    onnx.helper.set_model_props(model, {"format_version": MODEL_FORMAT_VERSION})
    onnx.save(model, path)
