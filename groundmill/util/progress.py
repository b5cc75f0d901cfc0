"""Progress for people. All of it goes to standard error, which keeps standard output free for results."""

import sys

from tqdm import tqdm

from groundmill.util.printable import printable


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
