"""Opening a back end by name, or the fastest. None but the reference runs unchecked."""

import ctypes
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from ssle_common.errors import InputError, Say, WorkError
from ssle_common.resources import resource
from ssle_ros.depth.backends import check
from ssle_ros.depth.backends.backend import (
    AUTO,
    BACKENDS,
    CUDA,
    INT8,
    REFERENCE,
    TENSORRT,
    TENSORRT_FP32,
    Backend,
)
from ssle_ros.depth.backends.onnx_runtime import OnnxRuntimeBackend, int8_backend
from ssle_ros.depth.carrier import Carrier

TIMED_FRAMES = 5


@dataclass(frozen=True)
class Trial:
    name: str
    backend: Backend | None
    """None if it cannot run, or has failed its check."""
    verdict: str
    seconds: float = np.inf

    def __str__(self) -> str:
        return f"{self.name}: {self.verdict}"


class Chooser:
    """For one model and rig. Raises `InputError` for a file that is no model."""

    def __init__(
        self,
        carrier: Carrier,
        model: Path | None = None,
        threads: int = 1,
        say: Say = lambda _: None,
    ) -> None:
        self._carrier, self._threads, self._say = carrier, threads, say
        self._model = model or resource("models/depth.onnx")
        self._reference = OnnxRuntimeBackend(self._model, carrier, threads)

    def open(self, name: str) -> Backend:
        """One that is named never falls back: it raises `WorkError` with the reason."""
        if name not in (AUTO, *BACKENDS):
            raise InputError(f"the back end must be {AUTO}, {', '.join(BACKENDS)}, not {name!r}")
        if name == AUTO and not has_gpu():
            self._say(f"back end {REFERENCE}, since no NVIDIA GPU is found")
            name = REFERENCE
        if name == REFERENCE:
            return self._reference
        trials = list(self.trials()) if name == AUTO else [self.trial(name)]
        best = min(trials, key=lambda trial: trial.seconds)
        if best.backend is None:
            raise WorkError(f"the back end {best}")
        others = "".join(f". Not {trial}" for trial in trials if trial is not best)
        self._say(f"back end {best}{others}")
        return best.backend

    def trials(self) -> Iterator[Trial]:
        """Of those that `auto` chooses among. INT8 lets more spoilt frames through, and is not."""
        if has_gpu():
            yield from self.tensorrt_trials()
            yield self.trial(CUDA)
        yield self.trial(REFERENCE)

    def tensorrt_trials(self) -> Iterator[Trial]:
        """In FP16, and in FP32 only if that fails."""
        yield (half := self.trial(TENSORRT))
        if not half.backend:
            yield self.trial(TENSORRT_FP32)

    def trial(self, name: str) -> Trial:
        frame, expected = self._expected
        try:
            backend, times_s = self._create(name), []
            # Another frame goes first, so that a result that never changes cannot pass.
            backend.run(np.zeros_like(frame))
            for _ in range(TIMED_FRAMES):
                start_s = time.perf_counter()
                result = backend.run(frame)
                times_s.append(time.perf_counter() - start_s)
        except Exception as error:  # A wrong driver makes TensorRT raise even a TypeError.
            return Trial(name, None, f"cannot run: {' '.join(str(error).split())}")
        verdict = f"{1000 * min(times_s):.2f} ms a frame"
        if name != REFERENCE:
            difference = check.compare(result, expected)
            if difference.problem:
                return Trial(
                    name, None, f"fails its check against {REFERENCE}: {difference.problem}"
                )
            verdict += f", {1000 * difference.mean_m:.3f} mm from {REFERENCE}"
        return Trial(name, backend, verdict, min(times_s))

    @cached_property
    def _expected(self) -> tuple[np.ndarray, check.Result]:
        frame = check.built_in_frame(self._carrier)
        return frame, self._reference.run(frame)

    def _create(self, name: str) -> Backend:
        if name == REFERENCE:
            return self._reference
        if name == INT8:
            return int8_backend(self._model, self._carrier, self._threads)
        if not has_gpu():
            raise WorkError("no NVIDIA driver with a GPU is found")
        # These load torch and TensorRT, which may be missing.
        if name == CUDA:
            from ssle_ros.depth.backends.pytorch import TorchBackend

            return TorchBackend(self._model, self._carrier, "cuda")
        from ssle_ros.depth.backends.tensorrt import TensorRtBackend

        return TensorRtBackend(self._model, self._carrier, name == TENSORRT, self._say)


def has_gpu() -> bool:
    """Asks the driver, since importing torch takes seconds."""
    try:
        driver, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
    except OSError:
        return False
    return (
        not (driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))) and count.value > 0
    )
