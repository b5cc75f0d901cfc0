"""Names come from other people's files, and some characters would command a terminal or reorder what is read."""

import re
from typing import Any, TextIO

# C0 and C1 controls, but for tabs and line ends, and the overrides of text direction. Joiners are part of spelling.
_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]|\r(?!\n)")


def has_controls(text: str) -> bool:
    return bool(_CONTROL.search(text))


def printable(text: str) -> str:
    r"""With each control character written out, as `\x1b` or `\u202e`."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


class PrintableStream:
    """Standard output, whoever prints to it."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(printable(text))
        return len(text)

    def isatty(self) -> bool:
        """Or libraries would send colours, which would be written out too."""
        return False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
