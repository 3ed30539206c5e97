"""The nodes' parameters: their files, their types and their spelling. It needs no ROS."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

from ssle_common.errors import InputError
from ssle_common.names import NAMESPACE
from ssle_common.resources import resource
from ssle_common.yaml_files import read_yaml

Parameters = dict[str, bool | int | float | str]
Value = TypeVar("Value", bound=bool | int | float | str)
OPTIONS = ("rig", "source", "topic", "handeye", "arm")
"""Parameters that `ssle run` and the launch files take as options, and not from a file."""


def defaults() -> dict[str, Parameters]:
    """By node."""
    return _read(resource("config/ssle.yaml"))


def override(nodes: dict[str, Parameters], path: Path) -> None:
    """Apply a user's file. ROS itself would silently ignore a misspelt node or parameter."""
    for section, given in sorted(_read(path).items()):
        targets = [values for node, values in nodes.items() if section in (node, "**")]
        if not targets:
            raise InputError(f"{path}: {section} is none of the nodes {', '.join(nodes)}")
        for name, value in given.items():
            if name in OPTIONS:
                raise InputError(f"{path}: give {name} on the command line, not in this file")
            if not (owners := [values for values in targets if name in values]):
                raise InputError(f"{path}: {name} is not a parameter of {section}")
            for values in owners:
                values[name] = like(values[name], f"{path}: {name}", value)


def like(default: Value, name: str, value: Any) -> Value:
    """The value in the default's type. Raises `InputError`."""
    kind: Any = type(default)
    # YAML makes an integer of `rate_hz: 26`, and of a serial number.
    if not (type(value) is kind or (type(value) is int and kind is not bool)):
        raise InputError(f"{name} must be of type {kind.__name__}, not {value!r}")
    return kind(value)


def refuse_misspelt(given: Iterable[str], known: Collection[str], kind: str) -> None:
    """Only a name that resembles a known one is surely a slip: others may be for other nodes."""
    for name in sorted({*given} - {*known}):
        if close := get_close_matches(name.lower(), known, 1):
            raise InputError(f"there is no {kind} {name}; is {close[0]} meant?")


def _read(path: Path) -> dict[str, Parameters]:
    """A ROS parameter file, by node name without the namespace."""
    try:
        sections = read_yaml(path).items()
        nodes = {
            name.removeprefix("/").removeprefix(f"{NAMESPACE[1:]}/"): {**section["ros__parameters"]}
            for name, section in sections
        }
    except (AttributeError, KeyError, TypeError) as error:
        raise InputError(
            f"{path}: expected node names, each with ros__parameters under it"
        ) from error
    if stray := [key for _, section in sections for key in section if key != "ros__parameters"]:
        raise InputError(f"{path}: indent {stray[0]}, so that it stands under ros__parameters")
    if len(nodes) < len(sections):
        raise InputError(f"{path}: a node has two sections; join them")
    return nodes
