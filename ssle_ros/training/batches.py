"""What the networks train on."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Protocol, Self, TypeVar

import numpy as np
import torch
from torch import Tensor


@dataclass(frozen=True)
class Batch:
    """Tensors whose first axis counts the frames."""

    def tensors(self) -> dict[str, Tensor]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def to(self, device: str) -> Self:
        return type(self)(*(tensor.to(device) for tensor in self.tensors().values()))

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        columns = zip(*(part.tensors().values() for part in parts), strict=True)
        return cls(*(torch.cat(column) for column in columns))


@dataclass(frozen=True)
class Cells(Batch):
    """On the carrier grid; each is `(batch, channels, cells, cells)`."""

    samples: Tensor
    cell_maps: Tensor
    disparity: Tensor
    known: Tensor
    """The cell is in view and has a truth."""
    decodable: Tensor
    """It shows this rig's stripes."""
    too_near: Tensor


@dataclass(frozen=True)
class Images(Batch):
    """In the scope's optical frame; each is `(batch, 1, 256, 256)`."""

    image: Tensor
    """From -1 to 1."""
    depth_m: Tensor
    """0 outside the mask."""
    mask: Tensor


Kind = TypeVar("Kind", bound=Batch, covariant=True)


class Source(Protocol[Kind]):
    """Frames, which it hands out on the training device."""

    def __len__(self) -> int: ...

    def batch(self, rng: np.random.Generator, count: int) -> Kind:
        """Drawn at random."""
        ...

    def whole(self) -> Iterator[Kind]:
        """Every frame, the same each time."""
        ...


def masked_mean(values: Tensor, where: Tensor) -> Tensor:
    return torch.where(where, values, 0).sum() / where.sum().clamp(min=1)
