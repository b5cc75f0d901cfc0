"""`lake.json`: what a folder is, its format, and the one workspace that writes to it."""

import socket
from typing import Self

from pydantic import BaseModel

from groundmill.errors import BadInput, DamagedLake
from groundmill.lake.files import Storage
from groundmill.settings.workspace import PRIVATE_FOLDER, Workspace, lasting_token

MARKER_FILE = "lake.json"
_ID_FILE = "workspace-id"


class Writer(BaseModel):
    folder: str
    host: str  # only to be shown, since a container has a new one at each start
    lake_inside: str | None  # the lake's path within the folder. Such a lake is moved and copied with its workspace.
    workspace_id: str | None
    id_inode: int | None  # which a moved workspace keeps, and a copy does not

    @classmethod
    def of(cls, workspace: Workspace, *, make_id: bool) -> Self:
        id_path, lake = workspace.folder / PRIVATE_FOLDER / _ID_FILE, workspace.lake_folder
        if make_id and not (id_path.exists() and id_path.stat().st_size):
            lasting_token(workspace.folder, _ID_FILE, 0o644)
        is_inside = not workspace.lake_url and lake.is_relative_to(workspace.folder)
        return cls(
            folder=str(workspace.folder),
            host=socket.gethostname(),
            lake_inside=lake.relative_to(workspace.folder).as_posix() if is_inside else None,
            workspace_id=id_path.read_text() if id_path.exists() else None,
            id_inode=id_path.stat().st_ino if id_path.exists() else None,
        )

    def is_same_as(self, other: Self) -> bool:
        if self.lake_inside and self.lake_inside == other.lake_inside:
            return True
        has_id = self.workspace_id is not None and self.workspace_id == other.workspace_id
        return has_id and (self.folder == other.folder or self.id_inode == other.id_inode)

    def __str__(self) -> str:
        return f"the workspace {self.folder} on {self.host}"


class Marker(BaseModel):
    what: str = "a groundmill lake"
    format_version: int
    writer: Writer | None = None  # None in a lake from before writers were recorded


class _Format(BaseModel):
    """All that a newer format's marker is sure to have."""

    format_version: int


def read_marker(storage: Storage, newest_format: int) -> Marker | None:
    try:
        content = storage.read(MARKER_FILE)
        if (found := _Format.model_validate_json(content).format_version) > newest_format:
            raise BadInput(f"The lake at {storage} has format {found}; this groundmill reads up to {newest_format}.")
        return Marker.model_validate_json(content)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except ValueError as error:
        raise DamagedLake(f"The lake is damaged: {storage}/{MARKER_FILE} is not as groundmill writes it.") from error
