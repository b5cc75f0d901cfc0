"""What people read in a terminal. Progress goes to standard error, which keeps standard output free for results."""

import re
import sys
from collections.abc import Collection, Iterator, Sequence
from typing import Any, TextIO, TypeVar

from tqdm import tqdm

Item = TypeVar("Item")

# Names come from other people's files, and some characters would command a terminal or reorder what is read:
# C0 and C1 controls, but for tabs and line ends, and the overrides of text direction. Joiners are part of spelling.
_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]|\r(?!\n)")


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


def log(message: str) -> None:
    tqdm.write(printable(message), file=sys.stderr)


def progress_bar(description: str, total: int | None, unit: str) -> tqdm:
    """A bar with the time left. It stays hidden for quick work, and is redrawn rarely in a log file."""
    return tqdm(
        desc=printable(description),
        total=total,
        unit=unit,
        file=sys.stderr,
        delay=2,
        smoothing=0,
        mininterval=0.5 if sys.stderr.isatty() else 20,
    )


def with_progress(items: Collection[Item], description: str, unit: str) -> Iterator[Item]:
    with progress_bar(description, len(items), unit) as bar:
        for item in items:
            yield item
            bar.update()


def some_of(paths: Sequence[str], shown: int = 5) -> str:
    return ", ".join(paths[:shown]) + (f" and {len(paths) - shown:,} more" if len(paths) > shown else "")
