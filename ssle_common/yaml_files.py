"""Reading the YAML files that users edit."""

import itertools
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from ssle_common.errors import InputError
from ssle_common.files import read_file

MAX_YAML_BYTES, MAX_YAML_DEPTH, MAX_YAML_VALUES = 64 * 1024, 32, 100_000
_NUMBERS = {
    "tag:yaml.org,2002:int": re.compile(r"[-+]?(0|[1-9]\d*)$"),
    "tag:yaml.org,2002:float": re.compile(
        r"[-+]?((\d+\.\d*|\.\d+)(e[-+]?\d+)?|\d+e[-+]?\d+|\.inf|\.nan)$", re.IGNORECASE
    ),
}
"""PyYAML would read 010 as 8, 1:30 as 90, and 1e-5 as text."""


class _Loader(yaml.SafeLoader):
    """Reads numbers as people mean them, and refuses what would hide a slip or fill the memory."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> str:
        tag = super().resolve(kind, value, implicit)
        if kind is not yaml.ScalarNode or not implicit[0]:
            return tag
        otherwise = self.DEFAULT_SCALAR_TAG if tag in _NUMBERS else tag
        return next((name for name, form in _NUMBERS.items() if form.match(value)), otherwise)

    def construct_document(self, node: yaml.Node) -> Any:
        """An alias counts each time that it is used."""
        level, count = [node], 0
        for _ in range(MAX_YAML_DEPTH):
            inside = (child for parent in level for child in _children(parent))
            level = list(itertools.islice(inside, MAX_YAML_VALUES))
            if (count := count + len(level)) >= MAX_YAML_VALUES:
                raise yaml.YAMLError(f"it expands past the limit of {MAX_YAML_VALUES} values")
        if level:
            raise RecursionError
        return super().construct_document(node)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        """PyYAML would keep the last of two equal keys."""
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.YAMLError(
                        f"{key.value} is set again on line {key.start_mark.line + 1}"
                    )
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def _children(node: yaml.Node) -> Iterable[yaml.Node]:
    if isinstance(node, yaml.MappingNode):
        return itertools.chain.from_iterable(node.value)
    return node.value if isinstance(node, yaml.SequenceNode) else ()


def read_yaml(path: Path, limit_bytes: int = MAX_YAML_BYTES) -> Any:
    """Raises `InputError`."""
    content = read_file(path, limit_bytes, "a YAML file")
    try:
        return yaml.load(content, _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{path}: not valid YAML on line {line}: {error.problem}") from error
    except RecursionError as error:
        raise InputError(f"{path}: nested past the limit of {MAX_YAML_DEPTH} levels") from error
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{path}: not valid YAML: {str(error).splitlines()[0]}") from error
