"""`annotate`, `release` and `serve`: the commands that run flows."""

import os
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from groundmill.cli.dry_run import print_forecast
from groundmill.errors import BadInput

if TYPE_CHECKING:
    from groundmill.settings.workspace import Workspace


class ProfileName(StrEnum):
    cpu = "cpu"
    gpu = "gpu"


ProfileOption = Annotated[ProfileName | None, typer.Option(help="The model profile, in place of the workspace's own.")]
GpusOption = Annotated[int | None, typer.Option(min=0, metavar="N", help="Train on at most N GPUs.")]


def open_workspace(profile: ProfileName | None = None) -> "Workspace":
    from groundmill.settings.workspace import Workspace

    name: Any = profile and profile.value
    return Workspace.open(profile=name)


def _check_inputs(workspace: "Workspace") -> None:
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
    from groundmill.settings.workspace import workspace_folder

    if (served := served_from(workspace_folder())) and os.environ.get(URL) == served[URL]:
        os.environ.setdefault(CLIENT_LOGIN, served[CLIENT_LOGIN])
    from prefect.client.orchestration import get_client
    from prefect.exceptions import PrefectHTTPStatusError
    from prefect.settings import get_current_settings

    # What `serve` puts in .env is for Prefect's own commands. Ours outlive that server unless they are told to use it.
    if not os.environ.get(URL) and served_from(Path.cwd()):
        get_current_settings().api.url = None
    if not (url := get_current_settings().api.url):
        from groundmill.deploy.temporary_server import prepare_temporary_server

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


def annotate(
    profile: ProfileOption = None,
    sample: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="A pilot of N episodes, with an image report.")
    ] = None,
    backfill: Annotated[
        bool, typer.Option("--backfill", help="Run as the nightly backfill does, by the `backfill` settings.")
    ] = False,
    max_hours: Annotated[float | None, typer.Option(metavar="H", help="Stop cleanly after H hours.")] = None,
    gpus: Annotated[int | None, typer.Option(min=1, metavar="N", help="Use at most N GPUs.")] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what is pending, why, and how long it will take.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="With --dry-run: print one JSON value.")] = False,
) -> None:
    """Bring the lake up to date with the listed datasets."""
    if max_hours is not None and not max_hours > 0:
        raise BadInput("--max-hours must be above 0.")
    if (as_json and not dry_run) or (dry_run and (sample or backfill)):
        raise BadInput("--json goes with --dry-run, which goes with neither --sample nor --backfill.")
    workspace = open_workspace(profile)
    if dry_run:
        print_forecast(workspace, as_json)
        return
    if not backfill:
        _check_inputs(workspace)
    start_prefect()
    from groundmill.flows.annotate import annotate as annotate_flow

    if report := annotate_flow(str(workspace.folder), workspace.settings.profile, sample, backfill, max_hours, gpus):
        print(report)


def run_release(
    workspace: "Workspace", name: str, *, annotate_first: bool, train: bool | None, gpus: int | None = None
) -> Path:
    """Returns the path of the report."""
    from groundmill.lake.releases import REPORT_FILE
    from groundmill.release.recipe import load_recipe

    load_recipe(workspace, name)
    if annotate_first:
        _check_inputs(workspace)
    start_prefect()
    from groundmill.flows.build_release import build_release

    folder, profile = str(workspace.folder), workspace.settings.profile
    return build_release(name, folder, annotate_first, profile, train=train, train_gpus=gpus) / REPORT_FILE


def release(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A recipe, such as 1.5m.")],
    no_annotate: Annotated[
        bool, typer.Option("--no-annotate", help="Build from the lake as it is; run no model.")
    ] = False,
    no_train: Annotated[bool, typer.Option("--no-train", help="Do not fine-tune on it.")] = False,
    gpus: GpusOption = None,
    profile: ProfileOption = None,
) -> None:
    """Annotate what is pending, generate, audit and publish a release, and train on it. Prints its report's path."""
    print(
        run_release(
            open_workspace(profile), name, annotate_first=not no_annotate, train=False if no_train else None, gpus=gpus
        )
    )


def serve(port: Annotated[int, typer.Option(min=1, max=65535, metavar="N")] = 4200) -> None:
    """Run the Prefect server, its UI and every deployment, on 127.0.0.1 and behind a login."""
    from groundmill.deploy.server import serve_workspace

    serve_workspace(open_workspace(), port)
