"""`train` and `study`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from groundmill.cli.merge import Method
from groundmill.cli.options import GpusOption, JsonFlag, ProfileOption, argument, flag, option
from groundmill.cli.output import print_json, print_table
from groundmill.cli.startup import start_prefect
from groundmill.errors import BadInput
from groundmill.settings.schema import Profile
from groundmill.settings.workspace import Workspace

if TYPE_CHECKING:
    from groundmill.training.studies import Study

study_app = typer.Typer(help="Train several models from one base, and compare them.", no_args_is_help=True)
ReleaseArgument = Annotated[str, argument("NAME", "A published release, or NAME@VERSION.")]
MaxStepsOption = Annotated[int | None, option("N", "Stop after N steps.", min=1)]


def _start(profile: Profile | None, *releases: str) -> str:
    """A wrong name is refused before Prefect has taken seconds to start. Returns the workspace's folder."""
    from groundmill.lake.files import Storage
    from groundmill.lake.releases import find_release

    workspace = Workspace.open(profile=profile)
    for name in releases:
        find_release(Storage.of(workspace), name)
    start_prefect()
    return str(workspace.folder)


def train(
    name: ReleaseArgument,
    max_steps: MaxStepsOption = None,
    out: Annotated[Path | None, option("DIR", "A new folder for a copy of the model.")] = None,
    evaluate: Annotated[bool, flag("--evaluate", "Then score it beside its base.")] = False,
    grpo: Annotated[bool, flag("--grpo", "Reward its own replies against the evidence.")] = False,
    gpus: GpusOption = None,
    profile: ProfileOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Fine-tune the base model on a release, or go on with a run that was stopped. Prints the model's folder."""
    folder = _start(profile, name)
    from groundmill.flows.fine_tune import fine_tune

    destination = str(out.expanduser().absolute()) if out else None
    trained = fine_tune(name, folder, profile, gpus, max_steps, evaluate, destination, grpo)
    if as_json:
        print_json(trained.model_dump(mode="json"))
    else:
        print(trained.model)


@study_app.command()
def scaling(
    names: Annotated[list[str], argument("NAME...", "Published releases, smallest first.")],
    control: Annotated[str | None, option("NAME", "A release to plot beside the series.")] = None,
    gpus: GpusOption = None,
    profile: ProfileOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Train on each release, and fit the score against the logarithm of its samples."""
    folder = _start(profile, *names, *filter(None, [control]))
    from groundmill.flows.studies import scaling_study

    _print_study(scaling_study(names, control, folder, profile, gpus), as_json)


@study_app.command()
def learning_rate(
    name: ReleaseArgument,
    rate: Annotated[list[float] | None, option("R", "May be repeated. By default, four around the recipe's.")] = None,
    max_steps: MaxStepsOption = None,
    gpus: GpusOption = None,
    profile: ProfileOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Train on one release at several peak learning rates."""
    if not all(0 < each <= 1 for each in rate or ()):
        raise BadInput("--rate must be above 0, and at most 1.")
    folder = _start(profile, name)
    from groundmill.flows.studies import learning_rate_sweep

    _print_study(learning_rate_sweep(name, rate, folder, profile, gpus, max_steps), as_json)


@study_app.command()
def reconcile(
    experts: Annotated[list[str], argument("NAME...", "A release or recipe for each domain.")],
    general: Annotated[str | None, option("NAME", "To tune on first.")] = None,
    spatial: Annotated[str | None, option("NAME", "The scaffold that experts start from.")] = None,
    embodied: Annotated[str | None, option("NAME", "To tune the merged model on.")] = None,
    method: Annotated[
        list[Method] | None, typer.Option(help="May be repeated; training goes on from the first. [default: wudi]")
    ] = None,
    grpo: Annotated[bool, typer.Option(help="End with GRPO.")] = True,
    baselines: Annotated[bool, typer.Option(help="Also train jointly, and on one release after another.")] = True,
    gpus: GpusOption = None,
    profile: ProfileOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Train an expert for each domain, merge them, tune the result, and compare every stage."""
    folder = _start(profile)
    from groundmill.flows.reconcile import reconcile as flow

    methods: list[Any] = [each.value for each in method or ()]
    found = flow(experts, general, spatial, embodied, methods, grpo, baselines, folder, profile, gpus)
    if as_json:
        print_json(found.model_dump(mode="json"))
    else:
        print_table(("stage", *found.columns), found.table())
        print(found.report)


def _print_study(study: "Study", as_json: bool) -> None:
    if as_json:
        print_json(study.model_dump(mode="json"))
        return
    for benchmark, first in study.runs[0].scores.items():
        print(f"{benchmark}: the base model scores {first.base.shown}.")
        rows = []
        for run in filter(None, (*study.runs, study.control)):
            scores = run.scores[benchmark]
            paired = (scores.over_base, scores.over_centre, scores.over_wrong_images, scores.over_first)
            differences = (each.difference.shown(first.base.digits, "+") if each else "" for each in paired)
            rate = run.recipe["learning_rate"]
            rows.append((run.release, f"{run.samples:,}", rate, scores.trained.shown, *differences))
        rivals = ("over base", "over centre", "over wrong images", "over first")
        print_table(("release", "samples", "rate", "score", *rivals), rows)
        if fit := study.fits.get(benchmark):
            correlation = "" if fit.r is None else f", r = {fit.r:.2f}"
            print(f"{fit.points_per_doubling:+.2f} points per doubling{correlation}")
        if benchmark in study.best:
            print(f"The best learning rate is {study.best[benchmark]:g}.")
    print(study.report)
