"""`eval`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from groundmill.cli.options import JsonFlag, flag, option
from groundmill.cli.output import print_json, print_table
from groundmill.cli.startup import start_prefect
from groundmill.errors import BadInput, GroundmillError
from groundmill.settings.workspace import Workspace
from groundmill.settings.yaml_files import validate

if TYPE_CHECKING:
    from groundmill.evaluation.harness.results import Result


def from_here(location: str | None) -> str | None:
    """A path on the command line starts from this folder, and not from the workspace. Names stay as they are."""
    is_path = location and (location.startswith((".", "~")) or Path(location).exists())
    return str(Path(location).expanduser().absolute()) if location and is_path else location


def evaluate(
    benchmark: Annotated[list[str], option("B", "Such as roboafford, avg-7 or robot-grounding. May be repeated.")],
    model: Annotated[
        str | None,
        option("M", "A hub id, a folder, openai:NAME, anthropic:NAME, gemini:NAME or baseline:centre|random."),
    ] = None,
    data: Annotated[
        str | None, option("PATH", "The benchmark's folder, hub id or file; for held-out, a release.")
    ] = None,
    answers: Annotated[str | None, option("FILE", "Saved replies, in place of a model.")] = None,
    convention: Annotated[str | None, option("C", "How the model writes coordinates, such as xy_1000.")] = None,
    rule: Annotated[str | None, option("R", "A version of the benchmark's rule.")] = None,
    against: Annotated[
        str | None, option("M", "Compare with this model's newest result, or an evaluation's id.")
    ] = None,
    wrong_images: Annotated[bool, flag("--wrong-images", "A control: show other questions' images.")] = False,
    rescore: Annotated[bool, flag("--rescore", "Score the replies in the lake; open no model.")] = False,
    allow_seen: Annotated[bool, flag("--allow-seen", "Score a model even on images that it was trained on.")] = False,
    limit: Annotated[int | None, option("N", "Ask only N questions, the same ones each time.", min=1)] = None,
    temperature: Annotated[float, option("T", min=0, max=2)] = 0.2,
    max_tokens: Annotated[int | None, option("N", "In place of the benchmark's own budget.", min=1)] = None,
    seed: Annotated[int, option("N")] = 0,
    revision: Annotated[str | None, option("R", "A hub revision; for an API, a label for its version.")] = None,
    batch_size: Annotated[int | None, option("N", "For a model that is loaded here.", min=1)] = None,
    image_splitting: Annotated[bool, flag("--image-splitting", "Let SmolVLM cut images into tiles.")] = False,
    precision: Annotated[str | None, option("P", "bf16 or fp32, for a model that is loaded here.")] = None,
    url: Annotated[str | None, option("URL", "The API's address, such as http://127.0.0.1:8000/v1.")] = None,
    api_key_env: Annotated[str | None, option("VAR", "The environment variable that holds the API's key.")] = None,
    concurrency: Annotated[int, option("N", "Requests in flight.", min=1, max=1000)] = 8,
    requests_per_minute: Annotated[float | None, option("N", "A limit on the rate of requests.")] = None,
    judge: Annotated[str | None, option("M", "The model that judges open answers.")] = None,
    judge_url: Annotated[str | None, option("URL")] = None,
    judge_api_key_env: Annotated[str | None, option("VAR")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Score a model, or its saved replies, on benchmarks. A run that was stopped goes on where it was."""
    from groundmill.evaluation.harness.options import EvaluationRequest
    from groundmill.evaluation.harness.run import EvaluationRun

    if data and len(benchmark) > 1:
        raise BadInput("--data is for one benchmark. List the folders of several under evaluation.benchmarks.")
    pace = {"concurrency": concurrency, "requests_per_minute": requests_per_minute}
    served = {"url": url, "api_key_env": api_key_env, **pace}
    loaded = {"image_splitting": image_splitting, "precision": precision}
    sampling = {"temperature": temperature, "max_tokens": max_tokens, "seed": seed}
    values = {
        "benchmarks": dict.fromkeys(benchmark, from_here(data)),
        "model": model and {"name": from_here(model), "revision": revision} | loaded | served,
        "answers": answers and str(Path(answers).expanduser().absolute()),
        "judge": judge and {"name": from_here(judge), "url": judge_url, "api_key_env": judge_api_key_env} | pace,
        "protocol": {"convention": convention, "rule": rule, "limit": limit, "wrong_images": wrong_images} | sampling,
        "against": from_here(against),
        "rescore": rescore,
        "allow_seen": allow_seen,
        "batch_size": batch_size,
    }
    request, workspace = validate(EvaluationRequest, values, "The options"), Workspace.open_or_default()
    run = EvaluationRun(request, workspace)
    if run.asks_a_model:
        start_prefect()
        from groundmill.flows.evaluate import evaluate as evaluate_flow

        outcome = evaluate_flow(request, str(workspace.folder))
    else:
        outcome = run.run()
    results, report = [each.model_dump(mode="json") for each in outcome.results], {"report": str(outcome.report)}
    if as_json:
        avg_7 = outcome.avg_7 and outcome.avg_7.model_dump()
        print_json(results[0] | report if len(results) == 1 else {"results": results, "avg_7": avg_7} | report)
    else:
        for result in outcome.results:
            _print_result(result)
        print(f"Avg-7: {outcome.avg_7.shown()}\n" if outcome.avg_7 else "", outcome.report, sep="")
    if unscored := next((each for each in outcome.results if each.score is None), None):
        raise GroundmillError(f"{unscored.benchmark} has no score. {unscored.notes[-1]}")


def _print_result(result: "Result") -> None:
    print(f"{result.benchmark}: {result.shown}{', lower is better' if result.lower_is_better else ''}")
    asked = f"{result.questions:,}" + (f" of {result.questions + result.left_out:,}" if result.left_out else "")
    faults = f"{result.unanswered:,} unanswered, {result.unparsable:,} unparsable, {result.cut_off:,} cut off"
    print(f"{asked} questions; {faults}.")
    print(f"Rule: {result.rule}. Coordinates: {result.convention}. Truth: {result.truth}.", *result.notes, sep="\n")
    if paired := result.comparison:
        difference = paired.difference.shown(result.digits, "+")
        print(f"Against {paired.against}: {difference}, on {paired.difference.questions:,} questions.")
    if result.subsets:
        rows = ((name, each.shown(result.digits), each.questions) for name, each in result.subsets.items())
        print_table(("subset", "score", "questions"), rows)
