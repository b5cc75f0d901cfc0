"""`doctor`: checking a workspace, its models and every node before a long run."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from groundmill.cli.output import JsonFlag, print_json, print_table
from groundmill.cli.startup import ProfileOption, start_prefect
from groundmill.errors import GroundmillError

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
    from groundmill.tasks.executors.node_checks import CheckResult

    profile_name: Any = profile and profile.value
    workspace = Workspace.open_or_default(profile=profile_name)
    findings, scores = list(examine(workspace)), {}
    if smoke and all(each.status != "failed" for each in findings):
        from groundmill.quality.summary import shortfall

        problem = shortfall(scores := _smoke_scores(workspace))
        findings.append(
            CheckResult("smoke", "failed" if problem else "ok", problem or "the models find the demo's objects")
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
