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
READ_CHARACTERS = 2**16
_UNDECODED = re.compile("[\udc80-\udcff]")  # what `surrogateescape` makes of bytes that are not UTF-8
_UTF16_START = re.compile("\0?[^\0]\0[^\0]\0")  # without a byte order mark, its bytes pass for UTF-8
_NOT_A_SEPARATOR = re.compile(r"[^\s,:\ufeff]")  # joined files keep their byte order marks
_LIST_OF_OBJECTS, _SURROGATE_ESCAPE = re.compile(r"\[\s*\{"), re.compile(r"\\u[dD][89a-fA-F]")
_LONGEST_TOKEN = len("-Infinity")
_decode_json = json.JSONDecoder().raw_decode


class TooDeep(BadText):
    pass


class NotUtf8(BadText):
    pass


def too_large(source: object, max_bytes: int = MAX_TEXT_BYTES) -> BadText:
    return BadText(f"{source} is over the limit of {max_bytes // 10**6} MB.")


def too_deep(source: object) -> BadText:
    return TooDeep(f"{source} is nested more than {MAX_NESTING} levels deep, which is the limit.")


def _not_utf8(source: object, line: int) -> BadText:
    return NotUtf8(f"{source} is not UTF-8 text (line {line}): save it as UTF-8.")


def decode_text(content: bytes, source: object) -> str:
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise _not_utf8(source, error.object.count(b"\n", 0, error.start) + 1) from error
    if _UTF16_START.match(text):
        raise _not_utf8(source, 1)
    return text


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


class JsonStream:
    """A JSON file of any size, read one record at a time. Unlike ijson, it takes the NaN that Python writes."""

    def __init__(self, file: IO[bytes], source: object, max_record_bytes: int = MAX_TEXT_BYTES) -> None:
        self._text = io.TextIOWrapper(file, "utf-8-sig", "surrogateescape", newline="")
        self._source, self._max_bytes = source, max_record_bytes
        self._held, self._at, self._line = "", 0, 1

    def rows(self, *, lists_are_rows: bool) -> Iterator[Any]:
        """A list's items, or values that follow each other. With `lists_are_rows`, only a list of objects is opened."""
        while start := self._next_character():
            is_list = start == "[" and (not lists_are_rows or _LIST_OF_OBJECTS.match(self._held, self._at))
            yield from self._items(depth=1) if is_list else [self._value(depth=0)]

    def member(self, key: str) -> Iterator[Any]:
        """One member of the file's object: its items if it is a list, and else itself."""
        if self._next_character() != "{":
            self._value(depth=0)
            return
        self._at += 1
        while self._next_character() != "}":
            is_wanted = self._value(depth=1) == key
            values = self._items(depth=2) if self._next_character() == "[" else [self._value(depth=1)]
            yield from (value for value in values if is_wanted)
        self._at += 1
        if self._next_character():
            raise self._damaged("Extra data", self._at)

    def _items(self, depth: int) -> Iterator[Any]:
        self._at += 1
        while self._next_character() != "]":
            yield self._value(depth)
        self._at += 1

    def _next_character(self) -> str:
        """Past any separators; blank at the end."""
        while not (found := _NOT_A_SEPARATOR.search(self._held, self._at)):
            if not self._read_more():
                return ""
        self._line, self._at = self._line + self._held.count("\n", self._at, found.start()), found.start()
        return found[0]

    def _value(self, depth: int) -> Any:
        while True:
            try:
                value, end = _decode_json(self._held, self._at)
                if end + _LONGEST_TOKEN < len(self._held) or not self._read_more():  # a number may go on
                    break
            except RecursionError:
                raise too_deep(self._source) from None
            except json.JSONDecodeError as error:
                may_go_on = error.msg.startswith("Unterminated") or error.pos + _LONGEST_TOKEN >= len(self._held)
                if not (may_go_on and self._read_more()):
                    raise self._damaged(error.msg, error.pos) from error
        _check_decoded(written := self._held[self._at : end], self._source, self._line)
        _check_depth(value, written, self._source, MAX_NESTING - depth)
        self._line, self._at = self._line + written.count("\n"), end
        if _SURROGATE_ESCAPE.search(written):  # half of a pair, as in a text cut within an emoji, cannot be stored
            return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
        return value

    def _read_more(self) -> bool:
        """Twice as much each time, for as long as one record goes on."""
        if (unread := len(self._held) - self._at) > self._max_bytes:
            raise too_large(f"A record of {self._source}", self._max_bytes)
        if more := self._text.read(max(READ_CHARACTERS, unread)):
            self._held, self._at = self._held[self._at :] + more, 0
        return bool(more)

    def _damaged(self, problem: str, position: int) -> BadText:
        if _UTF16_START.match(self._held):
            return _not_utf8(self._source, 1)
        _check_decoded(before := self._held[self._at : position + 1], self._source, self._line)
        line = self._line + before.count("\n")
        return BadText(f"{self._source} is damaged or cut short: {problem} (line {line}).")


def _check_decoded(text: str, source: object, first_line: int) -> None:
    if first_line == 1 and _UTF16_START.match(text):
        raise _not_utf8(source, 1)
    if not text.isascii() and (found := _UNDECODED.search(text)):
        raise _not_utf8(source, first_line + text.count("\n", 0, found.start()))


def _check_depth(value: object, text: str, source: object, levels: int = MAX_NESTING) -> None:
    if text.count("[") + text.count("{") <= levels:
        return
    level: list[Any] = [value] if isinstance(value, dict | list) else []
    for _ in range(levels):
        children = (child for each in level for child in (each.values() if isinstance(each, dict) else each))
        if not (level := [child for child in children if isinstance(child, (dict, list))]):
            return
    raise too_deep(source)
