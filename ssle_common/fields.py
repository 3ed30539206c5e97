"""What the checked files share: their numbers, and the wording of their faults."""

from typing import Annotated, TypeVar

from pydantic import BeforeValidator, ConfigDict, TypeAdapter, ValidationError

from ssle_common.errors import InputError

Checked = TypeVar("Checked")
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


def validated(kind: type[Checked], content: object, where: object) -> Checked:
    """A file's content as that class. Raises `InputError`, which begins with `where`."""
    try:
        return TypeAdapter(kind).validate_python(content)
    except ValidationError as error:
        raise InputError(f"{where}: {describe(error)}") from error
