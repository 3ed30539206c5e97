"""What runs the depth graph. A back end holds no logic of its own."""

from pathlib import Path
from typing import Protocol

import numpy as np
import onnxruntime

from ssle_common.errors import InputError
from ssle_common.rig import Rig, rig_digest
from ssle_ros.depth.carrier import Carrier

MODEL_FORMAT_VERSION = "1"


class Backend(Protocol):
    """The depth graph, bound to one rig's maps."""

    name: str

    def run(self, rectified: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """uint8 `(512, 512)` to depth and standard deviation, each float32 `(256, 256)`."""
        ...


def check_rig(model: Path, digest: str, rig: Rig) -> None:
    """A model that regresses depth holds the digest of the one rig that it has learnt."""
    if digest not in ("", rig_digest(rig)):
        raise InputError(f"{model}: was trained for another rig file, and serves that one alone")


class OnnxRuntimeBackend:
    """The CPU path."""

    name = "onnxruntime-cpu"

    def __init__(self, model: Path, carrier: Carrier, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        # Spinning workers would take the core that the tracker needs.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # With every size known, the shape arithmetic folds away and more layers fuse.
        options.add_free_dimension_override_by_name("cells", carrier.cells)
        try:
            self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            raise InputError(
                f"{model}: missing, or not an ONNX model from `ssle export`"
            ) from error
        metadata = self._session.get_modelmeta().custom_metadata_map
        if metadata.get("format_version") != MODEL_FORMAT_VERSION:
            raise InputError(f"{model}: not a depth model of format {MODEL_FORMAT_VERSION}")
        check_rig(model, metadata.get("rig", ""), carrier.rig)
        self._maps = vars(carrier.maps())

    def run(self, rectified: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        depth_m, stddev_m = self._session.run(None, {"image": rectified, **self._maps})
        return depth_m, stddev_m
