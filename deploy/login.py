"""The login of `groundmill serve`, kept in the workspace's `.env` while it runs, where Prefect's client finds it."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from groundmill.settings.workspace import lasting_token
from groundmill.util.atomic import atomic_file
from groundmill.util.progress import log

ENV_FILE = ".env"
URL, CLIENT_LOGIN, SERVER_LOGIN = "PREFECT_API_URL", "PREFECT_API_AUTH_STRING", "PREFECT_SERVER_API_AUTH_STRING"
_BEGIN, _END = b"\n# groundmill serve takes these lines out when it stops.\n", b"# end of groundmill serve's lines\n"
_OURS = re.compile(re.escape(_BEGIN) + b"(.*?)" + re.escape(_END), re.DOTALL)


def login_for(workspace_folder: Path) -> str:
    """The same at each start, so that browsers and runs in flight stay signed in."""
    chosen = os.environ.get(SERVER_LOGIN) or os.environ.get(CLIENT_LOGIN)
    return chosen or f"groundmill:{lasting_token(workspace_folder, 'prefect-password', 0o600)}"


@contextmanager
def published(workspace_folder: Path, api_url: str, login: str) -> Iterator[None]:
    """After the user's own lines, which stay as they are. The later of two lines counts."""
    if (path := workspace_folder / ENV_FILE).is_dir():  # a virtual environment
        log(f"{path} is a folder, so Prefect's commands need these exported: {URL}={api_url} {CLIENT_LOGIN}={login}")
        yield
        return
    quoted = login.replace("\\", "\\\\").replace("'", "\\'")
    _replace_ours(path, _BEGIN + f"{URL}='{api_url}'\n{CLIENT_LOGIN}='{quoted}'\n".encode() + _END)
    try:
        yield
    finally:
        _replace_ours(path, b"")


def _replace_ours(path: Path, lines: bytes) -> None:
    content = _OURS.sub(b"", path.read_bytes() if path.exists() else b"") + lines
    if not content:
        path.unlink(missing_ok=True)
        return
    with atomic_file(path.resolve()) as draft:
        draft.touch(0o600)
        draft.write_bytes(content)


def served_from(folder: Path) -> dict[str, str]:
    """The variables that a `serve` of that folder has published, if any."""
    try:
        ours = _OURS.search((folder / ENV_FILE).read_bytes())
    except OSError:
        return {}
    found = re.findall(r"^(\w+)='(.*)'$", ours[1].decode(), re.MULTILINE) if ours else []
    return {name: re.sub(r"\\(.)", r"\1", value) for name, value in found}
