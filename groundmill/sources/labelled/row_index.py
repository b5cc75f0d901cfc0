"""Records on disk, looked up by key, so that a label file is neither held in memory nor pickled."""

import json
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import platformdirs
from filelock import FileLock

from groundmill.errors import GroundmillError
from groundmill.util.atomic import atomic_file
from groundmill.util.hashing import digest

_VERSION = 5  # raise it when any reader changes what it stores


class OpenIndex:
    """An open index. A key of a section holds any number of JSON values, in the order that they were put."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def put(self, section: str, key: str, value: object) -> None:
        text = json.dumps(value, separators=(",", ":"))
        self._database.execute("INSERT INTO rows VALUES (?, ?, ?)", (section, key, text))

    def get(self, section: str, key: str = "") -> list[Any]:
        query = "SELECT value FROM rows WHERE section = ? AND key = ? ORDER BY rowid"
        return [json.loads(value) for (value,) in self._database.execute(query, (section, key))]

    def has(self, section: str, key: str) -> bool:
        query = "SELECT 1 FROM rows WHERE section = ? AND key = ? LIMIT 1"
        return self._database.execute(query, (section, key)).fetchone() is not None

    def keys(self, section: str) -> Iterator[str]:
        query = "SELECT key FROM rows WHERE section = ? GROUP BY key ORDER BY min(rowid)"
        return (key for (key,) in self._database.execute(query, (section,)))


class RowIndex:
    """Only a name: the file is in the user's cache folder, and whichever process lacks it builds it."""

    def __init__(self, subject: object, state: object) -> None:
        """A new `state` of a `subject` replaces its old index."""
        self._subject, self.state = digest(subject), digest(_VERSION, state)

    @property
    def _path(self) -> Path:
        return platformdirs.user_cache_path("groundmill") / "label-indexes" / f"{self._subject}-{self.state}.sqlite"

    def is_built(self) -> bool:
        return self._path.is_file()

    @contextmanager
    def open(self, fill: Callable[[OpenIndex], None]) -> Iterator[OpenIndex]:
        path = self._path
        try:
            if not path.is_file():
                path.parent.mkdir(parents=True, exist_ok=True)
                with FileLock(path.with_name(f"{self._subject}.lock")):
                    if not path.is_file():
                        self._build(path, fill)
            database = sqlite3.connect(f"{path.as_uri()}?mode=ro&immutable=1", uri=True)
        except (OSError, sqlite3.Error) as error:
            raise GroundmillError(f"An index of the labels cannot be written in {path.parent}: {error}") from error
        with closing(database):
            try:
                yield OpenIndex(database)
            except sqlite3.Error as error:
                raise GroundmillError(f"{path} is damaged ({error}): delete it, and it is built again.") from error

    def _build(self, path: Path, fill: Callable[[OpenIndex], None]) -> None:
        for outdated in path.parent.glob(f"*{self._subject}-*"):  # killed builds' drafts too
            outdated.unlink(missing_ok=True)
        with atomic_file(path) as draft, closing(sqlite3.connect(draft)) as database:
            database.executescript(
                "PRAGMA journal_mode = OFF; CREATE TABLE rows (section TEXT, key TEXT, value TEXT);"
                "CREATE INDEX by_key ON rows (section, key);"
            )
            fill(OpenIndex(database))
            database.commit()
