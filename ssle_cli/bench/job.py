"""What is to be timed, and the figures that come of it."""

import itertools
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from ssle_common.sources import open_source

MAX_FRAMES = 50


@dataclass(frozen=True)
class Job:
    frames: Path
    topic: str | None
    rig: str
    repeats: int
    threads: int
    backend: str

    def images(self) -> Iterator[np.ndarray]:
        """To and fro without end. They are loaded before this returns."""
        frames = itertools.islice(open_source(self.frames, self.topic).frames(), MAX_FRAMES)
        images = [frame.load() for frame in frames]
        return itertools.cycle(images + images[-2:0:-1])


@dataclass(frozen=True)
class Row:
    name: str
    p50_ms: float
    p99_ms: float
    memory_mb: float | None = None
    """The peak resident memory of its processes, summed."""
    more: dict[str, float | str] = field(default_factory=dict)

    @classmethod
    def of(
        cls, name: str, times_s: list[float], memory_mb: float | None = None, **more: Any
    ) -> Self:
        p50_ms, p99_ms = np.percentile(1000 * np.array(times_s), (50, 99)).round(2).tolist()
        return cls(name, p50_ms, p99_ms, memory_mb, more)


def peak_mb(pid: int | str = "self") -> float:
    """0 once the process has ended."""
    found = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return round(int(found[1]) / 1024) if found else 0


def timed(work: Callable[[], object], repeats: int, budget_s: float = np.inf) -> list[float]:
    """After one run to warm up. Past the budget it stops, if it has three times."""
    work()
    times_s: list[float] = []
    while len(times_s) < repeats and (len(times_s) < 3 or sum(times_s) < budget_s):
        start_s = time.perf_counter()
        work()
        times_s.append(time.perf_counter() - start_s)
    return times_s
