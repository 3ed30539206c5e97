"""What runs the depth graph. A back end holds no logic of its own."""

from pathlib import Path
from typing import Protocol

import numpy as np
import onnxruntime

from ssle_common.errors import InputError
from ssle_ros.depth.carrier import RigMaps

MODEL_FORMAT_VERSION = "1"


class Backend(Protocol):
    """The depth graph, bound to one rig's maps."""

    name: str

    def run(self, rectified: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """uint8 `(512, 512)` to depth and standard deviation, each float32 `(256, 256)`."""
        ...


class OnnxRuntimeBackend:
    """The CPU path."""

    name = "onnxruntime-cpu"

    def __init__(self, model: Path, maps: RigMaps, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        # Spinning workers would take the core that the tracker needs.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # With every size known, the shape arithmetic folds away and more layers fuse.
        options.add_free_dimension_override_by_name("cells", maps.cell_maps.shape[2])
        try:
            self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            raise InputError(f"{model}: missing, or not an ONNX model") from error
        version = self._session.get_modelmeta().custom_metadata_map.get("format_version")
        if version != MODEL_FORMAT_VERSION:
            raise InputError(f"{model}: not a depth model of format {MODEL_FORMAT_VERSION}")
        self._maps = vars(maps)

    def run(self, rectified: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        depth_m, stddev_m = self._session.run(None, {"image": rectified, **self._maps})
        return depth_m, stddev_m
