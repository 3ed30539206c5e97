"""The errors that a user is meant to read."""

import sys
from collections.abc import Callable

Say = Callable[[str], None]
"""Tells the user of something that does not stop the work."""


class InputError(ValueError):
    """A file, frame or setting cannot be used. The message names it and says why, in one line."""


class WorkError(RuntimeError):
    """The input was fine, but the work could not be done."""


def exit_status(error: InputError | WorkError) -> int:
    """Tell the user, and return the status to exit with."""
    print(f"ssle: {error}", file=sys.stderr)
    return 2 if isinstance(error, InputError) else 1
