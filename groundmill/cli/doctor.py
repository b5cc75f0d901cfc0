"""`doctor`: checking a workspace, its models and every node before a long run."""

from dataclasses import asdict
from typing import Annotated

from groundmill.cli.options import JsonFlag, ProfileOption, flag
from groundmill.cli.output import print_json, print_table
from groundmill.cli.startup import start_prefect
from groundmill.errors import GroundmillError
from groundmill.settings.workspace import Workspace

_SMOKE_PASSED = "the models find the demo's objects"


def doctor(
    smoke: Annotated[
        bool, flag("--smoke", "Also run the models on four of the demo's frames, and score them.")
    ] = False,
    profile: ProfileOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Check versions, weights, GPU memory, kernels, endpoints, datasets and the lake, on every node."""
    from groundmill.tasks.doctor import examine
    from groundmill.tasks.executors.node_checks import CheckResult

    workspace = Workspace.open_or_default(profile=profile)
    findings, scores = list(examine(workspace)), {}
    if smoke and all(each.status != "failed" for each in findings):
        start_prefect()
        from groundmill.flows.measure import smoke_test
        from groundmill.quality.summary import shortfall

        scores = smoke_test(str(workspace.folder), workspace.settings.profile)
        problem = shortfall(scores)
        findings.append(CheckResult("smoke", "failed" if problem else "ok", problem or _SMOKE_PASSED))
    failed = [each for each in findings if each.status == "failed"]
    if as_json:
        boxes = {stage: each.model_dump() for stage, each in scores.items()}
        print_json({"passed": not failed, "findings": list(map(asdict, findings)), "smoke": boxes or None})
    else:
        print_table(("node", "check", "status", "detail"), ((f.node, f.check, f.status, f.detail) for f in findings))
        if scores:
            rows = ((stage, each.precision, each.recall) for stage, each in scores.items())
            print_table(("boxes after", "precision", "recall"), rows)
    if failed:
        raise GroundmillError(f"Failed checks: {len(failed)}. The first is {failed[0].check}: {failed[0].detail}")
