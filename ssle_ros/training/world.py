"""The processes that train together under `torchrun`, or the one that trains alone."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

import torch
from torch import Tensor, distributed

PATIENCE = timedelta(hours=2)
"""The others wait while the first process validates."""


@dataclass(frozen=True)
class World:
    device: str = "cpu"
    rank: int = 0
    size: int = 1

    @property
    def first(self) -> bool:
        """The process that writes the files."""
        return self.rank == 0

    @property
    def device_type(self) -> str:
        return torch.device(self.device).type

    def dtype(self, precision: str) -> torch.dtype:
        if precision != "auto":
            return getattr(torch, precision)
        if self.device_type != "cuda":
            return torch.float32
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16

    def share(self, tensor: Tensor) -> None:
        """Overwrite it with the first process's."""
        if self.size > 1:
            distributed.broadcast(tensor, 0)

    def agree(self, value: float) -> float:
        """The first process's value."""
        self.share(tensor := torch.tensor(value, dtype=torch.float64, device=self.device))
        return tensor.item()

    def wait_for_all(self) -> None:
        if self.size > 1:
            distributed.barrier()


@contextmanager
def join_world(device: str) -> Iterator[World]:
    """Under `torchrun`, "cuda" stands for each process's own GPU."""
    torch.set_flush_denormal(True)
    if "RANK" not in os.environ:
        yield World(device)
        return
    if device == "cuda":
        torch.cuda.set_device(device := f"cuda:{os.environ['LOCAL_RANK']}")
    distributed.init_process_group("gloo" if device == "cpu" else "nccl", timeout=PATIENCE)
    try:
        yield World(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
