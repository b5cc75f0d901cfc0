"""`train` and `study`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from groundmill.cli.merge import Method
from groundmill.cli.output import JsonFlag, print_json, print_table
from groundmill.cli.startup import GpusOption, ProfileOption, open_workspace, start_prefect
from groundmill.errors import BadInput

if TYPE_CHECKING:
    from groundmill.settings.workspace import Workspace
    from groundmill.training.studies import Study

study_app = typer.Typer(help="Train several models from one base, and compare them.", no_args_is_help=True)
ReleaseArgument = Annotated[str, typer.Argument(metavar="NAME", help="A published release, or NAME@VERSION.")]
MaxStepsOption = Annotated[int | None, typer.Option(min=1, metavar="N", help="Stop after N steps.")]


def _start(profile: ProfileOption, *releases: str) -> "Workspace":
    """A wrong name is refused before Prefect has taken seconds to start."""
    from groundmill.lake.files import Storage
    from groundmill.lake.releases import find_release

    workspace = open_workspace(profile)
    for name in releases:
        find_release(Storage.of(workspace), name)
    start_prefect()
    return workspace


def train(
    name: ReleaseArgument,
    max_steps: MaxStepsOption = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="A new folder for a copy of the model.")] = None,
    evaluate: Annotated[bool, typer.Option("--evaluate", help="Then score it beside its base.")] = False,
    grpo: Annotated[bool, typer.Option("--grpo", help="Reward its own replies against the evidence.")] = False,
    gpus: GpusOption = None,
    profile: ProfileOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Fine-tune the base model on a release, or go on with a run that was stopped. Prints the model's folder."""
    workspace = _start(profile, name)
    from groundmill.flows.fine_tune import fine_tune

    destination = str(out.expanduser().absolute()) if out else None
    trained = fine_tune(
        name, str(workspace.folder), workspace.settings.profile, gpus, max_steps, evaluate, destination, grpo
    )
    if as_json:
        print_json(trained.model_dump(mode="json"))
    else:
        print(trained.model)


@study_app.command()
def scaling(
    names: Annotated[list[str], typer.Argument(metavar="NAME...", help="Published releases, smallest first.")],
    control: Annotated[str | None, typer.Option(metavar="NAME", help="A release to plot beside the series.")] = None,
    gpus: GpusOption = None,
    profile: ProfileOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Train on each release, and fit the score against the logarithm of its samples."""
    workspace = _start(profile, *names, *filter(None, [control]))
    from groundmill.flows.studies import scaling_study

    _print_study(scaling_study(names, control, str(workspace.folder), workspace.settings.profile, gpus), as_json)


@study_app.command()
def learning_rate(
    name: ReleaseArgument,
    rate: Annotated[
        list[float] | None, typer.Option(metavar="R", help="May be repeated. By default, four around the recipe's.")
    ] = None,
    max_steps: MaxStepsOption = None,
    gpus: GpusOption = None,
    profile: ProfileOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Train on one release at several peak learning rates."""
    if not all(0 < each <= 1 for each in rate or ()):
        raise BadInput("--rate must be above 0, and at most 1.")
    workspace = _start(profile, name)
    from groundmill.flows.studies import learning_rate_sweep

    folder, chosen = str(workspace.folder), workspace.settings.profile
    _print_study(learning_rate_sweep(name, rate, folder, chosen, gpus, max_steps), as_json)


@study_app.command()
def reconcile(
    experts: Annotated[list[str], typer.Argument(metavar="NAME...", help="A release or recipe for each domain.")],
    general: Annotated[str | None, typer.Option(metavar="NAME", help="To tune on first.")] = None,
    spatial: Annotated[str | None, typer.Option(metavar="NAME", help="The scaffold that experts start from.")] = None,
    embodied: Annotated[str | None, typer.Option(metavar="NAME", help="To tune the merged model on.")] = None,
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
    workspace = _start(profile)
    from groundmill.flows.reconcile import reconcile as flow

    methods: list[Any] = [each.value for each in method or ()]
    folder = str(workspace.folder)
    found = flow(
        experts, general, spatial, embodied, methods, grpo, baselines, folder, workspace.settings.profile, gpus
    )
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
            paired = (scores.over_base, scores.over_wrong_images, scores.over_first)
            differences = (each.difference.shown(first.base.digits, "+") if each else "" for each in paired)
            rows.append(
                (run.release, f"{run.samples:,}", run.recipe["learning_rate"], scores.trained.shown, *differences)
            )
        print_table(("release", "samples", "rate", "score", "over base", "over wrong images", "over first"), rows)
        if fit := study.fits.get(benchmark):
            print(
                f"{fit.points_per_doubling:+.2f} points per doubling" + ("" if fit.r is None else f", r = {fit.r:.2f}")
            )
        if benchmark in study.best:
            print(f"The best learning rate is {study.best[benchmark]:g}.")
    print(study.report)
