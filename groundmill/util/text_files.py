"""Reading text and JSON that came from outside: strictly, within stated limits, and with errors that name the file."""

import json
from pathlib import Path
from typing import Any

from groundmill.errors import BadInput

MAX_TEXT_BYTES = 256_000_000  # of what is held in memory whole: a file, or one line of JSON Lines
MAX_NESTING = 64


class BadText(BadInput, ValueError):
    """Not UTF-8, not JSON, or past a limit. A ValueError too, so that a reader can set one bad line aside."""


def too_large(source: object, max_bytes: int = MAX_TEXT_BYTES) -> BadText:
    return BadText(f"{source} is over the limit of {max_bytes // 10**6} MB.")


def too_deep(source: object) -> BadText:
    return BadText(f"{source} is nested more than {MAX_NESTING} levels deep, which is the limit.")


def decode_text(content: bytes, source: object) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadText(f"{source} is not UTF-8 text (line {line}): save it as UTF-8.") from error


def read_text(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> str:
    """Line ends stay as they are in the file. An OSError, which names the file, is left to the caller."""
    if path.stat().st_size > max_bytes:
        raise too_large(path, max_bytes)
    return decode_text(path.read_bytes(), path)


def parse_json(content: str | bytes, source: object) -> Any:
    """`source` names the content in an error: a path, or `f"{path}, line {number}"`."""
    if len(content) > MAX_TEXT_BYTES:
        raise too_large(source)
    text = decode_text(content, source) if isinstance(content, bytes) else content
    try:
        value = json.loads(text)
    except RecursionError:
        raise too_deep(source) from None
    except ValueError as error:
        raise BadText(f"{source} is not valid JSON: {error}.") from error
    if text.count("[") + text.count("{") > MAX_NESTING and is_too_deep(value):
        raise too_deep(source)
    return value


def is_too_deep(value: object) -> bool:
    level: list[Any] = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_NESTING):
        children = (child for each in level for child in (each.values() if isinstance(each, dict) else each))
        if not (level := [child for child in children if isinstance(child, (dict, list))]):
            return False
    return True
