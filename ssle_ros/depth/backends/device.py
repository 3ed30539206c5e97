"""What the GPU back ends share: pinned buffers, and one CUDA graph from upload to download."""

from abc import ABC, abstractmethod

import numpy as np
import torch
from torch import Tensor

from ssle_common.errors import WorkError
from ssle_common.geometry import DEPTH_SIZE_PX, RECTIFIED_SIZE_PX
from ssle_ros.depth.carrier import Carrier

WARM_UP_FRAMES = 3


class DeviceBackend(ABC):
    """On another device than a GPU it takes the same steps with no graph, which tests rely on."""

    name: str

    def __init__(self, carrier: Carrier, device: str) -> None:
        self.device, self._on_gpu = device, device.startswith("cuda")
        if self._on_gpu and not torch.cuda.is_available():
            raise WorkError(f"torch {torch.__version__} cannot use CUDA here")
        size, pinned = (RECTIFIED_SIZE_PX,) * 2, self._on_gpu
        self._image = torch.zeros(size, dtype=torch.uint8, pin_memory=pinned)
        self._results = torch.zeros(2, DEPTH_SIZE_PX, DEPTH_SIZE_PX, pin_memory=pinned)
        arrays = {"image": self._image.numpy(), **vars(carrier.maps())}
        self.inputs = {
            name: torch.tensor(np.ascontiguousarray(array), device=device)
            for name, array in arrays.items()
        }
        """Named as the graph's. Their addresses never change."""
        self._graph: tuple[torch.cuda.CUDAGraph, torch.cuda.Stream] | None = None

    @abstractmethod
    def compute(self) -> Tensor:
        """Queue the work on `inputs`, and return depth and its stddev as `(2, 256, 256)`."""

    def capture(self) -> None:
        """Call once `compute` works."""
        if not self._on_gpu:
            return
        stream, graph = torch.cuda.Stream(self.device), torch.cuda.CUDAGraph()
        torch.cuda.synchronize(self.device)
        # The first runs choose algorithms and allocate, which a capture does not allow.
        with torch.cuda.stream(stream):
            for _ in range(WARM_UP_FRAMES):
                self._step()
        stream.synchronize()
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            self._step()
        self._graph = graph, stream

    def run(self, rectified: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        self._image.numpy()[:] = rectified
        try:
            self._replay()
        except RuntimeError as error:
            raise WorkError(f"the back end {self.name} has failed: {error}") from error
        depth_m, stddev_m = self._results.numpy().copy()
        return depth_m, stddev_m

    def _replay(self) -> None:
        if self._graph is None:
            self._step()
            return
        graph, stream = self._graph
        with torch.cuda.stream(stream):
            graph.replay()
        stream.synchronize()

    @torch.no_grad()
    def _step(self) -> None:
        self.inputs["image"].copy_(self._image, non_blocking=True)
        self._results.copy_(self.compute(), non_blocking=True)
