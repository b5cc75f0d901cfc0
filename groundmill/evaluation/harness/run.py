"""A whole request: everything is checked first, then each benchmark is run, compared and reported."""

from dataclasses import dataclass, replace
from pathlib import Path

from groundmill.errors import BadInput
from groundmill.evaluation.benchmark import Benchmark
from groundmill.evaluation.benchmarks.ace_suite import SUITE, ByLmmsEval
from groundmill.evaluation.harness import store
from groundmill.evaluation.harness.contamination import check_unseen
from groundmill.evaluation.harness.inference import Interviewer
from groundmill.evaluation.harness.lmms_results import check_handover, evaluate_in_lmms_eval
from groundmill.evaluation.harness.models import (
    EvalModel,
    full_name,
    identified,
    model_of,
    saved_model,
    sized_for,
    stored_model,
)
from groundmill.evaluation.harness.options import EvaluationRequest, ModelOptions
from groundmill.evaluation.harness.registry import benchmarks_named, load_benchmark
from groundmill.evaluation.harness.report import write_evaluation_report
from groundmill.evaluation.harness.results import Estimate, Evaluated, Result, compare, mean_of_benchmarks
from groundmill.evaluation.harness.saved_replies import read_saved_replies
from groundmill.evaluation.harness.scoring import evaluate_on, needs_judge
from groundmill.executor import INLINE, Executor
from groundmill.lake.commits import Lake
from groundmill.release.benchmark_names import AVG_7
from groundmill.settings.workspace import Workspace
from groundmill.util.hashing import digest


@dataclass(frozen=True)
class EvaluationSummary:
    results: list[Result]
    avg_7: Estimate | None
    report: Path


class EvaluationRun:
    """Making one refuses whatever is wrong with the request, before any model is asked."""

    def __init__(self, request: EvaluationRequest, workspace: Workspace) -> None:
        self._request, self._workspace, self._lake = request, workspace, Lake.of(workspace)
        self._lake.check_writer()
        named = benchmarks_named(request.benchmarks, workspace)
        self._names = [*named, *(f"{name} (judge)" for name in named)]
        if request.answers and (request.model or len(named) > 1):
            raise BadInput("--answers takes the place of --model, for one benchmark.")
        if request.answers:
            self._model = saved_model(Path(workspace.resolve(request.answers)))
        elif request.model:
            self._model = sized_for(self._model_of(request.model), request.protocol.convention)
        else:
            raise BadInput("Give --model, or --answers with a file of saved replies.")
        self._judge = self._model_of(request.judge) if request.judge else None
        self._benchmarks = {name: self._load(name, data) for name, data in named.items()}
        self._notes = {
            name: check_unseen(self._model, name, data, workspace, allow_seen=request.allow_seen)
            for name, data in named.items()
        }
        self._rivals = {name: self._rival(name, request.against) for name in named if request.against}

    @property
    def asks_a_model(self) -> bool:
        return any(each.local or each.api for each in (self._model, self._judge) if each)

    def run(self, executor: Executor = INLINE) -> EvaluationSummary:
        request, evaluations = self._request, []
        batch_size = request.batch_size or self._workspace.settings.evaluation.batch_size
        interviewer = Interviewer(self._lake, executor, batch_size)
        model, judge = identified(self._model, self._lake), self._judge and identified(self._judge, self._lake)
        for name, benchmark in self._benchmarks.items():
            notes, limit = self._notes[name], request.protocol.limit
            if benchmark:
                noted = replace(benchmark, notes=benchmark.notes + notes)
                evaluated = evaluate_on(interviewer, model, noted, request.protocol, judge)
            else:
                evaluated = evaluate_in_lmms_eval(self._lake, model, name, limit, self._workspace, notes)
            if (rival := self._rivals.get(name)) and evaluated.result.score is not None:
                evaluated.result.comparison = compare(evaluated, rival)
                if evaluated.result.comparison is None:
                    evaluated.result.notes.append(f"No question was asked both here and of {rival.result.label}.")
                elif differing := _protocol_differences(evaluated.result, rival.result):
                    evaluated.result.notes.append(f"{rival.result.label} was run with another {', '.join(differing)}.")
            evaluations.append(evaluated)
        avg_7, results = avg_7_of(evaluations), [each.result for each in evaluations]
        report_id = digest([each.model_dump(mode="json") for each in results])[:12]
        report = self._workspace.folder / "reports" / f"evaluation-{report_id}.html"
        write_evaluation_report(report, evaluations, avg_7)
        return EvaluationSummary(results, avg_7, report)

    def _model_of(self, options: ModelOptions) -> EvalModel:
        if not self._request.rescore or options.name.startswith("baseline:"):
            return model_of(options, self._workspace)
        return stored_model(options, self._workspace, self._lake, self._names)

    def _load(self, name: str, data: str | None) -> Benchmark | None:
        """None for one that lmms-eval loads."""
        model, protocol = self._model, self._request.protocol
        if isinstance(SUITE.get(name), ByLmmsEval):
            if data:
                raise BadInput(f"lmms-eval fetches the data of {name} itself.")
            check_handover(name, model, protocol, self._workspace)
            return None
        if model.name.startswith("baseline:") and protocol.convention not in (None, model.convention):
            raise BadInput(f"{model.name} answers in {model.convention}.")
        benchmark = load_benchmark(name, data, self._workspace, protocol.convention or model.convention, protocol.rule)
        if self._judge is None and needs_judge(benchmark):
            raise BadInput(f"{benchmark.name} is scored by a judge model: give one with --judge.")
        if model.answers:
            read_saved_replies(model.answers, benchmark.questions)
        return replace(benchmark, name=name)

    def _rival(self, benchmark: str, against: str) -> Evaluated:
        names = (full_name(against, self._workspace), self._workspace.resolve(against))
        # After the semicolon, a rule says which convention it was asked in. That may differ between two models.
        rule = loaded.rule.partition(";")[0] if (loaded := self._benchmarks[benchmark]) else ""
        found = [
            each
            for each in store.stored_results(self._lake, benchmark)
            if (each.evaluation_id == against or (each.model in names and not each.wrong_images))
            and each.score is not None
            and rule in ("", each.rule.partition(";")[0])
        ]
        if not found:
            raise BadInput(f"The lake has no score of {against} on {benchmark} under this rule: evaluate it first.")
        rival = store.with_scores(self._lake, min(found, key=lambda each: bool(each.left_out)))
        if any(row.failure and not row.metrics for row in rival.rows):
            raise BadInput(f"The stored score of {against} on {benchmark} leaves out questions: evaluate it again.")
        return rival


def _protocol_differences(one: Result, other: Result) -> list[str]:
    compared = ("temperature", "max_tokens", "precision", "judge")
    pairs = {name: (getattr(one, name), getattr(other, name)) for name in compared}
    return [name for name, (ours, theirs) in pairs.items() if None not in (ours, theirs) and ours != theirs]


def avg_7_of(evaluations: list[Evaluated]) -> Estimate | None:
    """Only where every question of all seven was answered."""
    complete = (each for each in evaluations if not (each.result.unanswered or each.result.left_out))
    whole = {each.result.benchmark: each for each in complete}
    return mean_of_benchmarks([whole[name] for name in AVG_7]) if whole.keys() >= set(AVG_7) else None
