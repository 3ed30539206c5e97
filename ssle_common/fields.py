"""What the checked files share: their numbers, and the wording of their faults."""

from typing import Annotated

from pydantic import BeforeValidator, ConfigDict, ValidationError

CHECKED = ConfigDict(extra="forbid", allow_inf_nan=False)


def _no_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


Number = Annotated[float, BeforeValidator(_no_boolean)]
Integer = Annotated[int, BeforeValidator(_no_boolean)]


def describe(error: ValidationError) -> str:
    """Every fault, in one line."""
    faults = []
    for fault in error.errors():
        unknown = fault["type"] == "unexpected_keyword_argument"
        reason = "unknown key" if unknown else fault["msg"].removeprefix("Value error, ")
        key = ".".join(map(str, fault["loc"]))
        faults.append(f"{key}: {reason}" if key else reason)
    return "; ".join(faults)
