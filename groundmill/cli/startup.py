"""What commands do before their work: opening the lake, checking the workspace, and starting Prefect."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from groundmill.errors import BadInput
from groundmill.records.review import Rejection
from groundmill.settings.schema import Settings
from groundmill.settings.workspace import SETTINGS_FILE, Workspace, workspace_folder

if TYPE_CHECKING:
    from groundmill.lake.commits import Lake


def open_lake() -> "Lake":
    from groundmill.lake.commits import Lake

    return Lake.of(Workspace.open())


def rejections_for(*releases: str) -> tuple[list[Rejection], Settings | None]:
    """With the workspace's settings. There are none for release folders outside a workspace, which need none."""
    from groundmill.lake.commits import Lake
    from groundmill.lake.rejections import rejections_in_force
    from groundmill.lake.releases import MANIFEST_FILE

    here, paths = workspace_folder().resolve(), [Path(each).resolve() for each in releases]
    are_elsewhere = all((path / MANIFEST_FILE).is_file() and not path.is_relative_to(here) for path in paths)
    if are_elsewhere or not (here / SETTINGS_FILE).is_file():
        return [], None
    workspace = Workspace.open()
    return rejections_in_force(Lake.of(workspace)), workspace.settings


def check_inputs(workspace: Workspace) -> None:
    """The flow checks all this too, but only after Prefect has taken seconds to start."""
    from groundmill.tasks.planning.plan import AnnotationJob

    job = AnnotationJob(workspace)
    if not job.lake.commits:  # a first run is sure to need every server
        for stage in job.stages:
            stage.check_reachable()


def start_prefect() -> None:
    # Errors reach the user once, as a message. The run's log in the Prefect UI keeps the tracebacks.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    os.environ.setdefault("PREFECT_SERVER_EPHEMERAL_ENABLED", "true")
    os.environ.setdefault("PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS", "180")
    from groundmill.deploy.login import CLIENT_LOGIN, URL, served_from  # (its package turns telemetry off)

    if (served := served_from(workspace_folder())) and os.environ.get(URL) == served[URL]:
        os.environ.setdefault(CLIENT_LOGIN, served[CLIENT_LOGIN])
    from prefect.client.orchestration import get_client
    from prefect.exceptions import PrefectHTTPStatusError
    from prefect.settings import get_current_settings

    # What `serve` puts in .env is for Prefect's own commands. Ours outlive that server unless they are told to use it.
    if not os.environ.get(URL) and served_from(Path.cwd()):
        get_current_settings().api.url = None
    if not (url := get_current_settings().api.url):
        from groundmill.deploy.server import prepare_temporary_server

        prepare_temporary_server()
        return
    with get_client(sync_client=True) as client:
        if client.api_healthcheck() is not None:
            raise BadInput(f"No Prefect server answers at {url}. Run `groundmill serve`, or unset PREFECT_API_URL.")
        try:
            client.read_flows(limit=1)
        except PrefectHTTPStatusError as error:
            status = error.response.status_code
            raise BadInput(f"The Prefect server at {url} answers HTTP {status}. Check {CLIENT_LOGIN}.") from None
