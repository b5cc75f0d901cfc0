"""`serve` and `deploy`: putting a workspace's deployments on a Prefect server."""

from typing import Annotated

from groundmill.cli.options import option
from groundmill.cli.startup import start_prefect
from groundmill.errors import BadInput
from groundmill.settings.workspace import Workspace


def serve(port: Annotated[int, option("N", min=1, max=65535)] = 4200) -> None:
    """Run the Prefect server, its UI and every deployment, on 127.0.0.1 and behind a login."""
    from groundmill.deploy.server import serve_workspace

    serve_workspace(Workspace.open(), port)


def deploy(work_pool: Annotated[str, option("NAME", "A work pool that the server already has.")]) -> None:
    """Register the deployments and the schedule on the Prefect server at PREFECT_API_URL."""
    workspace = Workspace.open()
    start_prefect()
    from prefect.settings import get_current_settings

    from groundmill.deploy.deployments import register

    if not get_current_settings().api.url:
        raise BadInput("Set PREFECT_API_URL to your Prefect server. Without one, use `groundmill serve`.")
    print(*register(workspace, work_pool), sep="\n")
