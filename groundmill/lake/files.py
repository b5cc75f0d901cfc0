"""A lake's files, in a folder or on S3. Paths are relative to the lake.

Releases, benchmarks and models are read as local folders, so a lake on S3 keeps copies of those that are used.
"""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from pyarrow import fs

from groundmill.errors import BadInput, one_line
from groundmill.settings.workspace import Workspace
from groundmill.util.atomic import atomic_file
from groundmill.util.object_stores import ADVICE, LISTING_PATIENCE_S, READING_PATIENCE_S, bucket_region, connect_store

COMMIT_ID = re.compile(r"[0-9]{20}-[0-9a-f]{8}")
_ID = f"({COMMIT_ID.pattern})"
COMMIT = re.compile(rf"commits/{_ID}\.json")
# There from before a commit's first shard until after its commit file. It tells what a killed writer left from shards
# whose commit file has gone missing.
STARTED = re.compile(rf"commits/{_ID}\.started")
SHARD = re.compile(rf"tables/\w+/{_ID}\.parquet")
DRAFT = re.compile(rf"(?:commits|tables/\w+)/\.{_ID}\.(?:json|started|parquet)\.[0-9a-f]{{32}}\.draft")


def commit_path(commit_id: str) -> str:
    return f"commits/{commit_id}.json"


def started_path(commit_id: str) -> str:
    return f"commits/{commit_id}.started"


def id_in(path: str, *kinds: re.Pattern[str]) -> str | None:
    return next((found[1] for kind in kinds if (found := kind.fullmatch(path))), None)


_COPY_CHUNK_BYTES = 16 * 2**20


class Storage:
    def __init__(self, folder: Path, url: str | None = None) -> None:
        self.folder, self.url = folder, url  # with a URL, the folder holds the copies
        self._root = url.removeprefix("s3://").rstrip("/") if url else str(folder)
        self.filesystem = self._connect() if url else fs.LocalFileSystem()

    def _connect(self) -> Any:
        bucket = self._root.partition("/")[0]
        try:
            store = connect_store("s3", LISTING_PATIENCE_S, region := bucket_region(bucket))
            if not store.get_file_info(fs.FileSelector(self._root, allow_not_found=True)):
                with suppress(OSError):  # a key that is limited to the lake's prefix may not ask about the bucket
                    if store.get_file_info(bucket).type == fs.FileType.NotFound:
                        raise ValueError("there is no such bucket")
        except (OSError, ValueError) as error:
            raise BadInput(f"The lake {self.url} cannot be reached ({one_line(error)}). {ADVICE['s3']}") from error
        return connect_store("s3", READING_PATIENCE_S, region)

    @classmethod
    def of(cls, workspace: Workspace) -> Self:
        return cls(workspace.lake_folder, workspace.lake_url)

    def __str__(self) -> str:
        return self.url or str(self.folder)

    def path(self, relative: str) -> str:
        """For `filesystem`."""
        return f"{self._root}/{relative}"

    def exists(self, relative: str) -> bool:
        return self.filesystem.get_file_info(self.path(relative)).is_file

    def entries(self, relative: str, *, recursive: bool = False) -> dict[str, fs.FileInfo]:
        selector = fs.FileSelector(self.path(relative), recursive=recursive, allow_not_found=True)
        return {each.path[len(self._root) + 1 :]: each for each in self.filesystem.get_file_info(selector)}

    def files(self, relative: str) -> dict[str, fs.FileInfo]:
        """At any depth."""
        return {path: each for path, each in self.entries(relative, recursive=True).items() if each.is_file}

    def read(self, relative: str) -> bytes:
        with self.filesystem.open_input_stream(self.path(relative), compression=None) as stream:
            return stream.read()

    def write(self, relative: str, content: bytes) -> None:
        """The file appears whole, and survives a power cut, or does not appear."""
        if self.url:
            with self.filesystem.open_output_stream(self.path(relative), compression=None) as stream:
                stream.write(content)
            return
        try:
            with atomic_file(self.folder / relative) as draft:
                draft.write_bytes(content)
        except OSError as error:
            raise OSError(error.errno, f"{error.strerror}, writing to the lake {self}") from error

    def delete(self, relative: str) -> None:
        self.filesystem.delete_file(self.path(relative))

    def upload(self, *paths: Path) -> None:
        """Files in `folder`, in the order given."""
        for path in paths if self.url else ():
            remote = self.path(path.relative_to(self.folder).as_posix())
            if not _is_copy(path, self.filesystem.get_file_info(remote)):
                fs.copy_files(str(path), remote, fs.LocalFileSystem(), self.filesystem, chunk_size=_COPY_CHUNK_BYTES)
                _mark_as_copy(path, self.filesystem.get_file_info(remote))

    def upload_folder(self, folder: Path, last: str) -> None:
        """`last` is the file by which readers know that the folder is whole."""
        self.upload(*sorted((each for each in folder.iterdir() if each.is_file()), key=lambda each: each.name == last))

    def download(self, relative: str) -> Path:
        """A file or a folder, as a local path that need not exist."""
        if self.url:
            one = self.filesystem.get_file_info(self.path(relative))
            for name, remote in ({relative: one} if one.is_file else self.files(relative)).items():
                if ".." not in name.split("/") and not _is_copy(path := self.folder / name, remote):
                    with atomic_file(path) as draft:
                        local = fs.LocalFileSystem()
                        fs.copy_files(remote.path, str(draft), self.filesystem, local, chunk_size=_COPY_CHUNK_BYTES)
                        _mark_as_copy(draft, remote)
        return self.folder / relative


def _is_copy(path: Path, remote: fs.FileInfo) -> bool:
    if not (remote.is_file and path.is_file()):
        return False
    return (path.stat().st_size, path.stat().st_mtime_ns // 10**9) == (remote.size, remote.mtime_ns // 10**9)


def _mark_as_copy(path: Path, remote: fs.FileInfo) -> None:
    os.utime(path, ns=(remote.mtime_ns, remote.mtime_ns))
