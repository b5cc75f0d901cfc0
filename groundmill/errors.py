"""The errors that reach users as one message, without a traceback."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from groundmill.util.progress import printable


class GroundmillError(Exception):
    """A run or a check failed."""

    exit_status = 1

    def __str__(self) -> str:
        return printable(super().__str__())


class BadInput(GroundmillError):
    """A path, format, setting or model is wrong, and no work has started."""

    exit_status = 2


class BadText(BadInput, ValueError):
    """Not UTF-8, damaged, or past a limit. A ValueError too, so that a reader can set one bad line aside."""


class ServerDown(GroundmillError):
    """A model server stopped answering. It fails the run, so that an outage is never stored as a verdict."""


class Refused(GroundmillError):
    """A model server is well, and will not take one request."""


class WorkerBroken(GroundmillError):
    """Every later item in this process would fail too. Ray starts a new actor, as after a crash."""


class OutOfTime(GroundmillError):
    """A run's time budget ended while it waited for its turn."""


class NodeLost(GroundmillError):
    """A stage's pool no longer fits the cluster. Sized again, it may."""


class DamagedLake(GroundmillError):
    """One of the lake's own files is missing or has changed."""


class Unreadable(GroundmillError):
    """One episode or camera cannot be read. The reason is recorded and the run goes on."""


def one_line(error: Exception) -> str:
    """One line, fit to be stored as a reason."""
    kind = "" if isinstance(error, GroundmillError) else f"{type(error).__name__}: "
    return kind + printable(" ".join(str(error).split())[:400])


@contextmanager
def as_unreadable(path: str | None = None) -> Iterator[None]:
    """File libraries raise all manner of errors on a damaged file, seldom name it, and must not end a run."""
    try:
        yield
    except BadText as error:  # its message names the file already
        raise Unreadable(str(error).removesuffix(".")) from error
    except GroundmillError:
        raise
    except UnicodeDecodeError as error:
        raise Unreadable(f"{path or 'it'} has text that is not UTF-8") from error
    except Exception as error:
        raise Unreadable(
            f"{path} is damaged or cannot be read ({one_line(error)})" if path else one_line(error)
        ) from error


def is_transient(error: BaseException | None) -> bool:
    """Whether the operating system, and not the file's content, was at fault."""
    if error is None:
        return False
    is_system_error = type(error).__module__ == "builtins" and isinstance(error, OSError)
    return (is_system_error and getattr(error, "errno", None) not in (None, errno.EINVAL)) or is_transient(
        error.__cause__
    )
