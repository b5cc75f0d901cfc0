"""The `evaluate` flow."""

from prefect import flow, task

from groundmill.evaluation.harness.options import EvaluationRequest
from groundmill.evaluation.harness.run import EvaluationRun, EvaluationSummary
from groundmill.settings.workspace import Workspace
from groundmill.tasks.annotate import UNCACHED
from groundmill.tasks.artifacts import leave_scores
from groundmill.tasks.cluster import Cluster
from groundmill.tasks.executors.ray_executor import executor_for


@task(name="ask and score", **UNCACHED)
def _ask_and_score(run: EvaluationRun, workspace: Workspace) -> EvaluationSummary:
    with Cluster.of(workspace) as cluster:
        return run.run(executor_for(workspace.settings, cluster))


@flow(name="evaluate", persist_result=False)
def evaluate(request: EvaluationRequest, workspace: str | None = None) -> EvaluationSummary:
    """Scores a model on benchmarks, asking only for the replies that the lake does not have.

    Args:
        request: The model, the benchmarks and the protocol. It names the variable that holds a key, never the key.
        workspace: The folder that holds groundmill.yaml.
    """
    opened = Workspace.open_or_default(workspace)
    outcome = _ask_and_score(EvaluationRun(request, opened), opened)
    leave_scores("evaluation-summary", outcome.results, outcome.report)
    return outcome
