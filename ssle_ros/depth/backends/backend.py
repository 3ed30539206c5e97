"""What every back end offers."""

from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:  # The commands read the names here for their help.
    import numpy as np


REFERENCE, INT8, CUDA = "onnxruntime", "onnxruntime-int8", "cuda"
TENSORRT, TENSORRT_FP32 = "tensorrt", "tensorrt-fp32"
AUTO = "auto"
ON_GPU = (TENSORRT, TENSORRT_FP32, CUDA)
BACKENDS = (*ON_GPU, INT8, REFERENCE)


class Backend(Protocol):
    """The depth graph, bound to one rig's maps."""

    name: str

    def run(self, rectified: "np.ndarray") -> "tuple[np.ndarray, np.ndarray]":
        """uint8 `(512, 512)` to fresh depth and standard deviation, each float32 `(256, 256)`."""
        ...
