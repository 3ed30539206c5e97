"""The depth graph on the CPU. In FP32 it is the reference for the other back ends."""

import hashlib
from pathlib import Path

import numpy as np
import onnxruntime

from ssle_common.errors import InputError
from ssle_common.rig import Rig, rig_digest
from ssle_ros.depth.backends.backend import INT8, REFERENCE
from ssle_ros.depth.carrier import Carrier

MODEL_FORMAT_VERSION = "1"
SOURCE_KEY = "quantised_from"


def check_rig(model: Path, digest: str, rig: Rig) -> None:
    """A model that regresses depth holds the digest of the one rig that it has learnt."""
    if digest not in ("", rig_digest(rig)):
        raise InputError(f"{model}: was trained for another rig file, and serves that one alone")


class OnnxRuntimeBackend:
    name = REFERENCE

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
        self.source = metadata.get(SOURCE_KEY)
        """Of an INT8 graph: `digest_of` the graph that it was made from."""
        self._maps = vars(carrier.maps())

    def run(self, rectified: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        depth_m, stddev_m = self._session.run(None, {"image": rectified, **self._maps})
        return depth_m, stddev_m


def int8_path(model: Path) -> Path:
    return model.with_suffix(".int8.onnx")


def digest_of(graph: bytes) -> str:
    return hashlib.sha256(graph).hexdigest()


def int8_backend(model: Path, carrier: Carrier, threads: int) -> OnnxRuntimeBackend:
    """From the file that `ssle export` writes beside the model."""
    backend = OnnxRuntimeBackend(int8_path(model), carrier, threads)
    if backend.source != digest_of(model.read_bytes()):
        raise InputError(f"{int8_path(model)}: was made from another model than {model.name}")
    backend.name = INT8
    return backend
