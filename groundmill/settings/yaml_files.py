"""Reading the YAML files that users write, with errors that name the key at fault."""

import difflib
import re
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.constructor import RoundTripConstructor, SafeConstructor
from ruamel.yaml.nodes import Node, ScalarNode
from ruamel.yaml.representer import RoundTripRepresenter

from groundmill.errors import BadInput, BadText
from groundmill.settings.base import FROM_A_FILE, WrittenNumber
from groundmill.util.atomic import atomic_file
from groundmill.util.text_files import MAX_NESTING, too_deep, too_large

Model = TypeVar("Model", bound=BaseModel)

MAX_YAML_BYTES = 4_000_000
MAX_YAML_VALUES = 1_000_000  # with each alias written out, since a few lines of them can stand for billions
_TAG = "tag:yaml.org,2002:"


class _WrittenInt(WrittenNumber, int):
    tag = f"{_TAG}int"


class _WrittenFloat(WrittenNumber, float):
    tag = f"{_TAG}float"


def _number(constructor: SafeConstructor, node: ScalarNode) -> int | float:
    is_whole = node.tag == _WrittenInt.tag
    construct = SafeConstructor.construct_yaml_int if is_whole else SafeConstructor.construct_yaml_float
    value = construct(constructor, node)
    if str(value) == node.value:
        return value
    number = _WrittenInt(value) if is_whole else _WrittenFloat(value)
    number.written = node.value
    return number


class _Constructor(SafeConstructor):
    def construct_document(self, node: Any) -> Any:
        _check_limits(node, self.loader.source)
        return super().construct_document(node)


class _CommentKeeper(RoundTripConstructor):
    def construct_document(self, node: Any) -> Any:
        _check_limits(node, self.loader.source)
        return super().construct_document(node)


class _Representer(RoundTripRepresenter):
    pass


for _each in (_Constructor, _CommentKeeper):
    _each.add_constructor(_WrittenInt.tag, _number)
    _each.add_constructor(_WrittenFloat.tag, _number)
    _each.add_constructor(f"{_TAG}timestamp", lambda _, node: node.value)  # no setting is a date
_Representer.add_multi_representer(WrittenNumber, lambda to, number: to.represent_scalar(number.tag, number.written))


def _check_limits(root: Node, source: object) -> None:
    level, values = [root], 0
    for _ in range(MAX_NESTING + 1):
        if not (level := [node for node in level if not isinstance(node, ScalarNode)]):
            return
        values += sum(len(node.value) for node in level)
        if values > MAX_YAML_VALUES:
            raise BadText(f"{source} holds over {MAX_YAML_VALUES:,} values with its aliases, which is the limit.")
        entries = (entry for node in level for entry in node.value)  # a mapping's are pairs of nodes
        level = [child for entry in entries for child in (entry if isinstance(entry, tuple) else [entry])]
    raise too_deep(source)


def parse_yaml(content: bytes | str, source: object, *, keep_comments: bool = False) -> Any:
    if len(content) > MAX_YAML_BYTES:
        raise too_large(source, MAX_YAML_BYTES)
    yaml: Any = YAML(typ="rt" if keep_comments else "safe", pure=True)
    yaml.Constructor, yaml.source = _CommentKeeper if keep_comments else _Constructor, source
    yaml.max_depth = MAX_NESTING + 1  # it counts the innermost value too
    try:
        return yaml.load(content)
    except MaxDepthExceededError:
        raise too_deep(source) from None
    except BadText:
        raise
    except (YAMLError, ValueError, TypeError) as error:
        cause = " ".join(re.sub(r'in "<\w+ string>", (.*?):\n.*\n.*', r"(\1)", str(error)).split())
        raise BadText(f"{source} cannot be read as YAML: {cause}") from error


def read_yaml(path: Path, *, keep_comments: bool = False) -> Any:
    try:
        with path.open("rb") as file:
            content = parse_yaml(file.read(MAX_YAML_BYTES + 1), path, keep_comments=keep_comments)
    except OSError as error:
        raise BadInput(f"{path} cannot be read as YAML: {error}") from error
    if content is not None and not isinstance(content, dict):
        raise BadInput(f"{path} must hold `key: value` lines.")
    return {} if content is None else content


def write_yaml(path: Path, content: Any) -> None:
    """Replaces the file in one step, so that a failed write loses nothing."""
    yaml = YAML()
    yaml.Representer = _Representer
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.width = 4096
    with atomic_file(path.resolve()) as draft:
        yaml.dump(content, draft)


def validate(model: type[Model], content: Any, source: object) -> Model:
    try:
        return model.model_validate(content, context=FROM_A_FILE if isinstance(source, Path) else None)
    except ValidationError as error:
        # A mistyped key also shows up as a missing one; the typing mistake is the more useful of the two.
        problem = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
        where = ".".join(str(part) for part in problem["loc"])
        if problem["type"] == "extra_forbidden":
            close = difflib.get_close_matches(str(problem["loc"][-1]).lower(), _keys_of(model), n=1)
            hint = f" Did you mean {close[0]!r}?" if close else ""
            raise BadInput(f"{source}: {where} is not a setting.{hint}") from error
        message = problem["msg"].removeprefix("Value error, ")
        found = "" if isinstance(problem["input"], dict | list) else f" (found {problem['input']!r})"
        raise BadInput(f"{source}: {where + ': ' if where else ''}{message}{found}.") from error


def _keys_of(model: type[BaseModel]) -> list[str]:
    schema = model.model_json_schema()
    return [key for part in (schema, *schema.get("$defs", {}).values()) for key in part.get("properties", {})]
