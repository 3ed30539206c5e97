"""What a node says of itself in `/diagnostics`."""

import math
import statistics
import threading
import time
from collections import Counter
from dataclasses import dataclass
from enum import IntEnum

STALL_S = 0.6


class Level(IntEnum):
    OK = 0
    WARN = 1
    ERROR = 2


@dataclass(frozen=True)
class Report:
    level: Level
    message: str
    values: dict[str, str]


class Health:
    """Gathers frames between reports, so that even one bad frame shows. Safe across threads."""

    def __init__(self) -> None:
        self.idle_message = "no frames arrive"
        self.facts: dict[str, str] = {}
        """Listed with every report."""
        self.observed: dict[str, str] = {}
        """Of the latest frame; listed only while frames arrive."""
        self._lock = threading.Lock()
        self._totals = Counter(frames=0, dropped=0, failed=0)
        self._last_frame_s = self._gap_s = math.inf
        self._reset()

    def record(self, latency_s: float, problem: str | None = None, dropped: int = 0) -> None:
        """Count a frame; `problem` says why it gave no result."""
        with self._lock:
            now_s = time.monotonic()
            self._gap_s, self._last_frame_s = abs(now_s - self._last_frame_s), now_s
            self._latencies_s.append(latency_s)
            self._totals.update(frames=1, dropped=dropped, failed=problem is not None)
            if problem:
                self._problems[problem] += 1

    def warn(self, message: str) -> None:
        """Note something about a frame that did not stop its result."""
        with self._lock:
            self._warnings[message] += 1

    def fail(self, message: str) -> None:
        """Make the next report an error, however many frames it counts."""
        with self._lock:
            self._failure = message

    def notice_stall(self) -> bool:
        """True once when a steady stream has stopped. The next report is then an error."""
        with self._lock:
            if stalled := time.monotonic() - self._last_frame_s > max(STALL_S, 3 * self._gap_s):
                self._gap_s, self._failure = math.inf, self._failure or self.idle_message
        return stalled

    def report(self) -> Report:
        """The time since the last report."""
        with self._lock:
            frames, elapsed_s = len(self._latencies_s), time.monotonic() - self._since_s
            values = {
                "rate_hz": f"{frames / elapsed_s:.1f}",
                "latency_ms": f"{1000 * statistics.median(self._latencies_s or [0]):.1f}",
                **{key: str(count) for key, count in self._totals.items()},
                **self.facts,
                **(self.observed if frames else {}),
            }
            notes = [self._failure] if self._failure else []
            notes += [problem for problem, _ in self._problems.most_common(3)]
            notes += [warning for warning, _ in self._warnings.most_common(3)]
            if self._failure or self._problems.total() == frames:
                level, message = Level.ERROR, "; ".join(notes) or self.idle_message
            else:
                level, message = (Level.WARN, "; ".join(notes)) if notes else (Level.OK, "OK")
            self._reset()
        return Report(level, message, values)

    def _reset(self) -> None:
        self._since_s = time.monotonic()
        self._latencies_s: list[float] = []
        self._problems: Counter[str] = Counter()
        self._warnings: Counter[str] = Counter()
        self._failure = ""
