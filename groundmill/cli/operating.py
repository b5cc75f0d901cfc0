"""`doctor`, `gc`, `take-over` and `deploy`: the commands of whoever keeps it running."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from groundmill.cli.output import JsonFlag, print_json, print_table
from groundmill.cli.runs import ProfileOption, open_workspace, start_prefect
from groundmill.errors import BadInput, GroundmillError

if TYPE_CHECKING:
    from groundmill.quality.metrics import BoxScore
    from groundmill.settings.workspace import Workspace


def doctor(
    smoke: Annotated[
        bool, typer.Option("--smoke", help="Also run the models on four of the demo's frames, and score them.")
    ] = False,
    profile: ProfileOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Check versions, weights, GPU memory, endpoints, datasets and the lake, on every node."""
    from groundmill.settings.workspace import Workspace
    from groundmill.tasks.doctor import examine
    from groundmill.tasks.node_checks import Finding

    profile_name: Any = profile and profile.value
    workspace = Workspace.open_or_default(profile=profile_name)
    findings, scores = list(examine(workspace)), {}
    if smoke and all(each.status != "failed" for each in findings):
        from groundmill.quality.summary import shortfall

        problem = shortfall(scores := _smoke_scores(workspace))
        findings.append(
            Finding("smoke", "failed" if problem else "ok", problem or "the models find the demo's objects")
        )
    failed = [each for each in findings if each.status == "failed"]
    if as_json:
        boxes = {stage: each.model_dump() for stage, each in scores.items()}
        print_json({"passed": not failed, "findings": list(map(asdict, findings)), "smoke": boxes or None})
    else:
        print_table(("node", "check", "status", "detail"), ((f.node, f.check, f.status, f.detail) for f in findings))
        if scores:
            print_table(
                ("boxes after", "precision", "recall"), ((key, s.precision, s.recall) for key, s in scores.items())
            )
    if failed:
        raise GroundmillError(f"Failed checks: {len(failed)}. The first is {failed[0].check}: {failed[0].detail}")


def _smoke_scores(workspace: "Workspace") -> dict[str, "BoxScore"]:
    start_prefect()
    from groundmill.flows.measure import smoke_test

    return smoke_test(str(workspace.folder), workspace.settings.profile)


def gc(
    keep_days: Annotated[
        float, typer.Option(min=0, metavar="N", help="Keep results that were in use within N days.")
    ] = 7,
    verify: Annotated[
        bool, typer.Option("--verify", help="First read every shard, and set aside all that are damaged.")
    ] = False,
    give_up: Annotated[
        bool, typer.Option("--give-up-missing", help="Delete the shards of commits whose files are missing.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what it would do, and change nothing.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Merge the lake's small shards, and remove what nothing refers to. It is safe beside a running job."""
    from groundmill.lake.commits import Lake
    from groundmill.lake.gc import DAY_S, check_is_a_lake, collect
    from groundmill.lake.repair import find_damage, give_up_missing, set_damage_aside

    if give_up and dry_run:
        raise BadInput("--give-up-missing does not go with --dry-run. Without either, `gc` says what is missing.")
    check_is_a_lake(lake := Lake.of(open_workspace()))
    if give_up:
        give_up_missing(lake)
    if verify and not dry_run:
        set_damage_aside(lake, read_all=True, however_much=True)
    elif verify and (damage := find_damage(lake, read_all=True)[0]):
        raise GroundmillError("\n  ".join(["The lake is damaged:", *map(str, damage)]))
    done = collect(lake, keep_days * DAY_S, dry_run=dry_run)
    if as_json:
        print_json(done.model_dump())
        return
    print(
        f"{'It would merge' if dry_run else 'Merged'} {done.commits_rewritten:,} commits into "
        f"{done.commits_written:,}, leaving out {done.results_dropped:,} unused results. Files "
        f"{'already unused' if dry_run else 'removed'}: {done.files_removed:,} ({done.bytes_removed / 1e6:,.1f} MB)."
    )
    if done.beside_a_job:
        print("A job is using the lake, so nothing was taken away. A later `gc` will do that.")
    elif lake.storage.url:
        print("Others may be reading the lake, so replaced files stay for a day. A later `gc` removes them.")


def take_over(
    drop_unlisted: Annotated[
        bool, typer.Option("--drop-unlisted", help="Even though datasets that are not listed here will leave the lake.")
    ] = False,
) -> None:
    """Make this workspace the one that writes to its lake. The former one can then only read it."""
    from groundmill.lake.commits import Lake
    from groundmill.lake.gc import check_is_a_lake

    check_is_a_lake(lake := Lake.of(workspace := open_workspace()))
    if not drop_unlisted and (unlisted := lake.unlisted_datasets(workspace)):
        raise BadInput(
            f"The lake holds datasets that this workspace does not list: {', '.join(unlisted)}. List them under those "
            "names, or let their labels go with --drop-unlisted."
        )
    lake.take_over()
    print(f"{workspace.folder} now writes to the lake {lake.storage}.")


def deploy(
    work_pool: Annotated[str, typer.Option(metavar="NAME", help="A work pool that the server already has.")],
) -> None:
    """Register the deployments and the schedule on the Prefect server at PREFECT_API_URL."""
    workspace = open_workspace()
    start_prefect()
    from prefect.settings import get_current_settings

    from groundmill.deploy.deployments import register

    if not get_current_settings().api.url:
        raise BadInput("Set PREFECT_API_URL to your Prefect server. Without one, use `groundmill serve`.")
    print(*register(workspace, work_pool), sep="\n")
