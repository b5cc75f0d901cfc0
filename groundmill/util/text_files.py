"""Reading text and JSON that came from outside: strictly, within stated limits, and with errors that name the file."""

import io
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from groundmill.errors import BadText

MAX_TEXT_BYTES = 256_000_000  # of what is held in memory whole: a file, or one line of JSON Lines
MAX_NESTING = 64
_UNDECODED = re.compile("[\udc80-\udcff]")  # what `surrogateescape` makes of bytes that are not UTF-8
_NEXT_VALUE = re.compile(r"[^\s,\ufeff]")  # joined files keep their byte order marks


def too_large(source: object, max_bytes: int = MAX_TEXT_BYTES) -> BadText:
    return BadText(f"{source} is over the limit of {max_bytes // 10**6} MB.")


def too_deep(source: object) -> BadText:
    return BadText(f"{source} is nested more than {MAX_NESTING} levels deep, which is the limit.")


def _not_utf8(source: object, line: int) -> BadText:
    return BadText(f"{source} is not UTF-8 text (line {line}): save it as UTF-8.")


def decode_text(content: bytes, source: object) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise _not_utf8(source, error.object.count(b"\n", 0, error.start) + 1) from error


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
    _check_depth(value, text, source)
    return value


def read_json(path: Path) -> Any:
    return parse_json(read_text(path), path)


def stream_lines(file: IO[bytes], source: object, max_bytes: int = MAX_TEXT_BYTES) -> Iterator[str]:
    """With their line ends. The file may be of any size, but no one line may."""
    text = io.TextIOWrapper(file, "utf-8-sig", "surrogateescape", newline="")
    for number, line in enumerate(iter(lambda: text.readline(max_bytes + 1), ""), start=1):
        if len(line) > max_bytes:
            raise too_large(f"A line of {source}", max_bytes)
        _check_decoded(line, source, number)
        yield line


def stream_json(file: IO[bytes], source: object, is_list: bool, max_bytes: int = MAX_TEXT_BYTES) -> Iterator[Any]:
    """The items of a list, or else values that follow each other. Unlike ijson, it takes the NaN that Python writes."""
    text, decode = io.TextIOWrapper(file, "utf-8-sig", "surrogateescape", newline=""), json.JSONDecoder().raw_decode
    held, at, line, in_list, has_more = "", 0, 1, False, True
    while has_more:
        if len(held) - at > max_bytes:
            raise too_large(f"{source} is damaged, or one of its records", max_bytes)
        more = text.read(max(2**16, len(held) - at))  # which doubles, for as long as one value goes on
        held, at, has_more = held[at:] + more, 0, bool(more)
        while start := _NEXT_VALUE.search(held, at):
            if is_list and start[0] == ("]" if in_list else "["):
                in_list, line, at = not in_list, line + held.count("\n", at, start.end()), start.end()
                continue
            try:
                value, end = decode(held, start.start())
            except RecursionError:
                raise too_deep(source) from None
            except json.JSONDecodeError as error:
                if has_more:
                    break
                _check_decoded(held[at : error.pos + 1], source, line)
                line += held.count("\n", at, error.pos)
                raise BadText(f"{source} is damaged or cut short: {error.msg} (line {line}).") from error
            if has_more and end + len("e+") >= len(held):  # a number may go on
                break
            _check_decoded(written := held[at:end], source, line)
            _check_depth(value, written, source)
            line, at = line + written.count("\n"), end
            yield value
    if in_list:
        raise BadText(f"{source} is damaged or cut short: its list does not end.")


def _check_decoded(text: str, source: object, first_line: int) -> None:
    if not text.isascii() and (found := _UNDECODED.search(text)):
        raise _not_utf8(source, first_line + text.count("\n", 0, found.start()))


def _check_depth(value: object, text: str, source: object) -> None:
    if text.count("[") + text.count("{") <= MAX_NESTING:
        return
    level: list[Any] = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_NESTING):
        children = (child for each in level for child in (each.values() if isinstance(each, dict) else each))
        if not (level := [child for child in children if isinstance(child, (dict, list))]):
            return
    raise too_deep(source)
