"""The ONNX graph that the depth node loads."""

import logging
import warnings
from typing import Any

import numpy as np
import onnx
import torch

from ssle_common.geometry import RECTIFIED_SIZE_PX
from ssle_common.rig import load_rig
from ssle_ros.depth.backends.onnx_runtime import MODEL_FORMAT_VERSION
from ssle_ros.depth.carrier import Carrier
from ssle_ros.depth.model.stage import DepthStage
from ssle_ros.training.checkpoint import History, Network


def onnx_graph(network: Network, history: History) -> bytes:
    """The whole stage as one graph. The size of the carrier grid stays open."""
    image = np.zeros((RECTIFIED_SIZE_PX, RECTIFIED_SIZE_PX), np.uint8)
    inputs = {"image": image, **vars(Carrier(load_rig("reference")).maps())}
    per_cell = ("sample_index", "sample_weight", "cell_maps")
    open_axes = {name: dict.fromkeys((2, 3), torch.export.Dim.DYNAMIC) for name in per_cell}
    model = export_module(
        DepthStage(network),
        inputs,
        output_names=["depth_m", "stddev_m"],
        dynamic_shapes=[open_axes.get(name) for name in inputs],
    )
    for graph_input in model.graph.input:
        for axis in open_axes.get(graph_input.name, ()):
            graph_input.type.tensor_type.shape.dim[axis].dim_param = "cells"
    # The exporter's notes hold sizes under its own names, and source paths.
    del model.graph.value_info[:]
    for part in (model.graph, *model.graph.node):
        del part.metadata_props[:]
    onnx.helper.set_model_props(model, {"format_version": MODEL_FORMAT_VERSION, "rig": history.rig})
    return model.SerializeToString()


def export_module(
    module: torch.nn.Module, inputs: dict[str, np.ndarray], **options: Any
) -> onnx.ModelProto:
    # The exporter talks of its own affairs, such as packages that we do not use.
    for name in ("torch.onnx", "onnx_ir"):
        logging.getLogger(name).setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", category=FutureWarning)
    program = torch.onnx.export(
        module.cpu().eval().requires_grad_(False),
        tuple(map(torch.tensor, inputs.values())),
        input_names=[*inputs],
        opset_version=18,
        verbose=False,
        **options,
    )
    assert program is not None
    return program.model_proto
