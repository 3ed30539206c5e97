"""One line of the report."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    verdict: Literal["ok", "skip", "warn", "FAIL"]
    seen: str
    fix: str = ""
