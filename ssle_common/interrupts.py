"""Ctrl-C as a request, for work that must end in order."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def caught(*numbers: signal.Signals) -> Iterator[list[int]]:
    """Within this, these signals only add their number to the list. For the main thread."""
    received: list[int] = []
    before = {n: signal.signal(n, lambda number, _: received.append(number)) for n in numbers}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
