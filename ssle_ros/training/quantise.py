"""The exported graph with its trunk in INT8, for the CPU."""

import logging
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import quantization

from ssle_calib_ros.rectify import Rectifier
from ssle_ros.depth.backends.graphs import BETWEEN_LAYERS, trunk
from ssle_ros.depth.backends.onnx_runtime import SOURCE_KEY, digest_of
from ssle_ros.depth.carrier import Carrier
from ssle_ros.sim.rigs import random_rig
from ssle_ros.sim.scope import SimulatedScope

SEEDS, SIZE_PX = range(40_000, 40_024), (720, 540)
"""Of the simulated rigs and scenes on which the layers' ranges are measured."""


def int8_graph(graph: bytes) -> bytes:
    model = onnx.load_from_string(graph)
    logging.getLogger().setLevel(logging.ERROR)  # It advises steps that the exporter has taken.
    with tempfile.TemporaryDirectory() as folder:
        (source := Path(folder, "fp32.onnx")).write_bytes(graph)
        quantization.quantize_static(
            source,
            target := Path(folder, "int8.onnx"),
            _Frames(),
            op_types_to_quantize=["Conv", *BETWEEN_LAYERS],
            nodes_to_quantize=[node.name for node in trunk(model)],
            per_channel=True,
            # With all 8 bits in the weights, the sums of CPUs without VNNI saturate.
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
        )
        quantised = onnx.load(target)
    del quantised.graph.value_info[:]
    properties = {each.key: each.value for each in model.metadata_props}
    onnx.helper.set_model_props(quantised, properties | {SOURCE_KEY: digest_of(graph)})
    return quantised.SerializeToString()


class _Frames(quantization.CalibrationDataReader):
    def __init__(self) -> None:
        self._inputs = self._render()

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._inputs, None)

    def _render(self) -> Iterator[dict[str, np.ndarray]]:
        for seed in SEEDS:
            rig = random_rig(np.random.default_rng(seed))
            near_m, far_m = rig.working_range_m
            range_m = (near_m / 2, far_m) if seed % 3 == 0 else None
            frame = SimulatedScope(rig, seed, SIZE_PX, range_m).frame()
            image = Rectifier(rig.lens).rectify(frame.image, frame.pose)
            yield {"image": image, **vars(Carrier(rig).maps())}
