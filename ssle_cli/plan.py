"""Which nodes run, and with what settings. `ssle run` and the launch files both start from this."""

import re
import sys
from dataclasses import dataclass
from pathlib import Path

from ssle_common.errors import InputError
from ssle_common.frames import FrameSource
from ssle_common.names import RAW_IMAGE_TOPIC
from ssle_common.resources import resource
from ssle_common.rig import load_rig
from ssle_common.sources import open_source
from ssle_common.yaml_files import read_yaml
from ssle_ros.depth.carrier import Carrier


@dataclass(frozen=True)
class Plan:
    nodes: dict[str, dict[str, str | int]]
    """Each node's parameters, which go on top of the files'."""
    parameter_files: list[Path]
    remappings: dict[str, str]


def plan_graph(source: str, rig: str = "", topic: str = "", params: str = "") -> Plan:
    """Checks every input first, so that a mistake costs one line and starts no process."""
    rig = rig or ("reference" if source == "sim" else "")
    if rig:
        Carrier(load_rig(rig))
    _check_source(source, topic)
    files = [resource("config/ssle.yaml")]
    if params:
        _check_params(Path(params))
        files.append(Path(params))

    nodes: dict[str, dict[str, str | int]] = {"tracker": {"rig": rig}}
    if rig:
        nodes["depth"] = {"rig": rig}
    else:
        print("ssle: with no rig file there is no depth; only tracking runs", file=sys.stderr)
    if source != "topic":
        nodes["camera"] = {"source": source, "topic": topic, "rig": rig}
    return Plan(nodes, files, {RAW_IMAGE_TOPIC: topic} if source == "topic" and topic else {})


def _check_source(source: str, topic: str) -> None:
    if source == "flir":
        raise InputError("there is no FLIR source: run the camera's driver, and use --source topic")
    if source == "topic":
        if topic and not re.fullmatch(r"/?[A-Za-z_]\w*(/[A-Za-z_]\w*)*", topic, re.ASCII):
            raise InputError(f"{topic!r} is not a ROS topic name")
    elif source != "sim":
        _load_any(open_source(source, topic))


def _load_any(source: FrameSource) -> None:
    """Raise the first frame's error if no frame at all is readable."""
    first_error = InputError(f"{source.path}: it has no frames")
    for index, frame in enumerate(source.frames()):
        try:
            frame.load()
            return
        except InputError as error:
            first_error = first_error if index else error
    raise first_error


def _check_params(path: Path) -> None:
    """ROS ignores a misspelt node or parameter, so compare with the shipped file."""
    known, given = read_yaml(resource("config/ssle.yaml")), read_yaml(path)
    for node, section in given.items() if isinstance(given, dict) else [(None, None)]:
        values = section.get("ros__parameters") if isinstance(section, dict) else None
        if node not in known or not isinstance(values, dict) or not values:
            raise InputError(f"{path}: expected ros__parameters under {', '.join(known)}")
        for name in values.keys() - known[node]["ros__parameters"].keys() - {"use_sim_time"}:
            raise InputError(f"{path}: {name} is not a parameter that this file can set for {node}")
