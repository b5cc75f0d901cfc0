"""Benchmarks that lmms-eval runs. Its results are kept like our own."""

from collections.abc import Sequence

from groundmill.errors import BadInput
from groundmill.evaluation.benchmarks.lmms import run_lmms_eval
from groundmill.evaluation.harness.models import EvalModel
from groundmill.evaluation.harness.options import Protocol
from groundmill.evaluation.harness.results import Estimate, Evaluated, Result
from groundmill.evaluation.harness.store import record
from groundmill.lake.commits import Lake
from groundmill.lake.tables import ScoredReply
from groundmill.models.vlm.client import check_server
from groundmill.settings.workspace import Workspace
from groundmill.util.hashing import digest


def check_handover(name: str, model: EvalModel, protocol: Protocol, workspace: Workspace) -> None:
    if not workspace.settings.evaluation.lmms_eval_python:
        raise BadInput(f"{name} runs in lmms-eval: set evaluation.lmms_eval_python to the Python that has it.")
    if not (model.local or (model.api and model.api.provider == "openai" and model.api.url)):
        raise BadInput(f"{name} runs in lmms-eval, which takes a hub model, a folder, or openai:NAME with --url.")
    if protocol != Protocol(limit=protocol.limit):
        raise BadInput(f"{name} runs in lmms-eval, under its own protocol. Of our options only --limit applies.")
    if model.api and model.api.url:  # lmms-eval would retry every question before saying so
        check_server(model.api.name, [model.api.url], model.api.api_key_env)


def evaluate_in_lmms_eval(
    lake: Lake, model: EvalModel, name: str, limit: int | None, workspace: Workspace, other_notes: Sequence[str] = ()
) -> Evaluated:
    api, python = model.api, workspace.settings.evaluation.lmms_eval_python or ""
    found = run_lmms_eval(
        name,
        python=workspace.resolve_program(python),
        model=api.name if api else model.local.folder() if model.local else "",
        url=api.url if api else None,
        api_key_env=api.api_key_env if api else None,
        out_folder=lake.folder / "lmms-eval" / model.key / name,
        limit=limit,
    )
    rows = [
        ScoredReply(
            evaluation_id="",
            question_id=each.sample_id,
            item=digest(each.sample_id, each.prompt),
            subset=each.task,
            scene=each.sample_id,
            reply=each.reply,
            failure=each.failure,
            parsed=each.reply is not None,
            metrics={} if each.score is None or each.reply is None else {"sample_score": each.score},
        )
        for each in found.samples
    ]
    notes = ["The score is lmms-eval's own, and has no interval. A comparison is of the mean of the samples' scores."]
    notes += [f"Only the first {limit:,} questions of each task were asked."] if limit else []
    notes += ["There is no score, because lmms-eval counts a failed call as a reply."] if found.unanswered else []
    score, metrics = (None, {}) if found.unanswered else (found.score, found.metrics)
    result = Result(
        model=model.name,
        revision=model.revision,
        benchmark=name,
        rule=found.rule,
        convention="none",
        truth="published",
        score=score,
        headline=("sample_score",),
        questions=len(rows),
        unanswered=len(found.unanswered),
        metrics={name: Estimate(value=value, questions=len(rows)) for name, value in metrics.items()},
        notes=[*other_notes, *notes],
    )
    record(lake, evaluated := Evaluated(result, rows))
    return evaluated
