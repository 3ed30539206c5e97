"""The ONNX graph as a TensorRT engine. torch supplies the memory, the stream and the CUDA graph."""

from importlib import import_module
from pathlib import Path

import torch
from torch import Tensor

from ssle_common.errors import Say, WorkError
from ssle_common.geometry import DEPTH_SIZE_PX
from ssle_ros.depth.backends import engines
from ssle_ros.depth.backends.backend import TENSORRT, TENSORRT_FP32
from ssle_ros.depth.backends.device import DeviceBackend
from ssle_ros.depth.carrier import Carrier

OLDEST_VERSION = 10


class TensorRtBackend(DeviceBackend):
    def __init__(
        self,
        model: Path,
        carrier: Carrier,
        half: bool,
        say: Say,
        device: str = "cuda",
    ) -> None:
        self.name, trt = TENSORRT if half else TENSORRT_FP32, import_module("tensorrt")
        if int(trt.__version__.split(".")[0]) < OLDEST_VERSION:
            raise WorkError(
                f"TensorRT is {trt.__version__}, and {OLDEST_VERSION} or later is needed"
            )
        super().__init__(carrier, device)
        gpu = f"{torch.cuda.get_device_name(device)} {torch.cuda.get_device_capability(device)}"
        graph = engines.engine_graph(model, carrier.cells, half)
        # The context needs its engine alive, and that its runtime.
        self._runtime = trt.Runtime(engines.logger(trt))
        self._engine = engines.load_engine(
            trt, graph, gpu, self._runtime.deserialize_cuda_engine, say
        )
        self._context = self._engine.create_execution_context()
        if self._context is None:
            raise WorkError("TensorRT cannot create a context; is the GPU's memory full?")
        self._outputs = torch.zeros(2, DEPTH_SIZE_PX, DEPTH_SIZE_PX, device=device)
        tensors = self.inputs | {"depth_m": self._outputs[0], "stddev_m": self._outputs[1]}
        for name in map(self._engine.get_tensor_name, range(self._engine.num_io_tensors)):
            if not self._context.set_tensor_address(name, tensors[name].data_ptr()):
                raise WorkError(f"TensorRT refuses the buffer of {name}")
        self.capture()

    def compute(self) -> Tensor:
        if not self._context.execute_async_v3(torch.cuda.current_stream(self.device).cuda_stream):
            raise WorkError("TensorRT cannot queue the frame")
        return self._outputs
