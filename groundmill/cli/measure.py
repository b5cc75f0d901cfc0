"""`measure` and `calibrate`: how often the labels are right, and making them right as often as asked."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from groundmill.cli.options import (
    FormatOption,
    JsonFlag,
    ProfileOption,
    argument,
    as_listed,
    dataset_from,
    flag,
    option,
)
from groundmill.cli.output import print_json, print_table
from groundmill.cli.startup import start_prefect
from groundmill.errors import BadInput, GroundmillError
from groundmill.settings.schema import Calibration, Settings
from groundmill.settings.workspace import Workspace, save_calibration

if TYPE_CHECKING:
    from groundmill.quality.truth import Case
    from groundmill.release.error_rates import Judged

_LABELLED_SET = "A labelled set, such as a COCO folder; or recordings, with --labels."
LabelsOption = Annotated[
    list[Path] | None,
    typer.Option("--labels", exists=True, dir_okay=False, metavar="FILE", help="Boxes on some of PATH's keyframes."),
]
MaxImagesOption = Annotated[int | None, option("N", "Only the first N images, or episodes.", min=1)]


@dataclass(frozen=True)
class _Material:
    """Model outputs and their truth."""

    name: str
    cases: Sequence["Case"]
    settings: Settings  # that list the cases' datasets
    models: Sequence[str]
    notes: Sequence[str] = ()


def _annotated_blind(
    workspace: Workspace, path: str, max_images: int | None, format_name: str | None, label_files: list[Path] | None
) -> _Material:
    from groundmill.lake.commits import Lake
    from groundmill.lake.labels import StageCache
    from groundmill.quality.labelled_set import LabelledEpisodes, LabelledSet

    dataset = as_listed(dataset_from(path, format=format_name))
    # A dataset that the workspace lists is measured with its own cameras, vocabulary, and names to rename and block.
    dataset = next((each for each in workspace.datasets if each.path == dataset.path), dataset)
    dataset = dataset.model_copy(update={"max_episodes": max_images})
    labelled = LabelledEpisodes(dataset, label_files) if label_files else LabelledSet(dataset)
    start_prefect()
    from groundmill.flows.measure import annotate_blind, blind_workspace

    plan = annotate_blind(labelled.blind, str(workspace.folder), workspace.settings.profile)
    blind = blind_workspace(workspace, labelled.blind)
    lake = Lake.of(blind)
    cases, notes = labelled.cases(lake, plan), []
    if names := labelled.blind.vocabulary:
        notes.append(f"The annotators were given {len(names):,} names to look for, but not which image holds which.")
    if isinstance(labelled, LabelledEpisodes):
        if left_out := (total := labelled.frame_count) - sum(len(case.truths) for case in cases):
            notes.append(f"Left out as no annotated keyframe: {left_out:,} of {total:,} labelled frames.")
    elif len(cases) < len(plan):
        notes.append(f"Left out as absent, unreadable or failed: {len(plan) - len(cases):,} of {len(plan):,} images.")
    return _Material(dataset.name, cases, blind.settings, StageCache(lake, plan).models, notes)


def measure(
    path: Annotated[str, argument("PATH", _LABELLED_SET)],
    label_files: LabelsOption = None,
    max_images: MaxImagesOption = None,
    format_name: FormatOption = None,
    profile: ProfileOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Annotate a labelled set with its labels hidden, and score the boxes and the answers against them."""

    workspace = Workspace.open_or_default(profile=profile)
    material = _annotated_blind(workspace, path, max_images, format_name, label_files)
    from groundmill.quality import summary
    from groundmill.quality.measurements import fitted_images
    from groundmill.quality.metrics import judge_answers, score_boxes
    from groundmill.tasks.measure import keep_measurement

    workspace.settings.decide.check_models(material.models)
    settings = material.settings.decide_for(material.name)
    boxes = score_boxes(material.cases, lambda case: settings)
    answers = judge_answers(material.cases, lambda case: settings)
    notes = list(material.notes)
    if fitted := fitted_images(material.cases, settings):
        notes.append(f"The calibration in force was fitted on {fitted:,} of these images, which flatters the figures.")
    keep_measurement(workspace, material.name, material.cases, answers, was_fitted_on=bool(fitted))
    found = {"dataset": material.name, "notes": notes, **summary.of(material.cases, boxes, answers)}
    if as_json:
        print_json(found)
        return
    print(f"{material.name}: {found['images']:,} images. Intervals are 95%.", *notes)
    rows = ((stage, each.precision, each.precision.unjudged, each.recall) for stage, each in boxes.items())
    print_table(("boxes after", "precision", "unjudged", "recall"), rows)
    _print_answers(answers)


def _print_answers(answers: Sequence["Judged"]) -> None:
    from groundmill.quality.summary import answer_rates

    rows = ((key, rate, rate.unjudged) for key, rate in answer_rates(answers).items())
    print_table(("answers", "right", "unjudged"), rows)


def calibrate(
    path: Annotated[str | None, argument("[PATH]", f"{_LABELLED_SET} By default, the reviewed frames.")] = None,
    precision: Annotated[float, typer.Option(help="The share of kept labels that should be right.")] = 0.95,
    label_files: LabelsOption = None,
    max_images: MaxImagesOption = None,
    format_name: FormatOption = None,
    dry_run: Annotated[bool, flag("--dry-run", "Show what it would cost, and change nothing.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Fit confidences and thresholds to a precision, show the yield that it costs, and save them in groundmill.yaml."""

    if not 0.5 <= precision < 1:
        raise BadInput(f"--precision is a share from 0.5 to under 1, such as 0.95, and not {precision:g}.")
    workspace = Workspace.open()
    material = _annotated_blind(workspace, path, max_images, format_name, label_files) if path else _reviewed(workspace)
    from groundmill.quality import summary
    from groundmill.quality.calibration import fit
    from groundmill.tasks.measure import keep_measurement

    images = " ".join(sorted(each for case in material.cases for each in case.image_hashes))
    blank = Calibration(precision=precision, fitted_on=(material.name,), models=tuple(material.models), pictures=images)
    fitted = fit(material.cases, lambda case: material.settings.decide_for(case.labels.dataset), blank)
    is_saved = not dry_run and any(weights.threshold < 1 for weights in fitted.calibration.labels.values())
    if is_saved:
        save_calibration(workspace.folder, fitted.calibration)
        keep_measurement(Workspace.open(), material.name, material.cases, fitted.answers)
    if as_json:
        held_out = summary.of(material.cases, {"decide": fitted.curve[precision]}, fitted.answers)
        curve = [{"target": target, **summary.boxes_of(score)} for target, score in fitted.curve.items()]
        print_json({"saved": is_saved, "calibration": fitted.calibration.model_dump(), "curve": curve, **held_out})
    else:
        print(f"{material.name}: each figure is from images that its fit did not see.", *material.notes)
        rows = ((f"{target:.0%}", score.precision, score.recall) for target, score in fitted.curve.items())
        print_table(("target", "precision", "recall"), rows)
        _print_answers(fitted.answers)
        saved = "Saved in groundmill.yaml. The next run applies it, and runs no model for that."
        print(saved if is_saved else "Nothing was saved.")
    if not (is_saved or dry_run):
        raise GroundmillError(f"No threshold gives a precision of {precision:.0%} on {material.name}.")


def _reviewed(workspace: Workspace) -> _Material:
    from groundmill.lake.commits import Lake
    from groundmill.lake.labels import StageCache
    from groundmill.quality.labelled_set import reviewed_cases
    from groundmill.quality.measurements import REVIEWED
    from groundmill.tasks.planning.plan import stored_plan

    lake = Lake.of(workspace)
    plan = stored_plan(lake, workspace.settings)
    # The least certain frames are harder than the rest, and would set the threshold too high.
    if not (cases := reviewed_cases(lake, plan, ["random"])):
        raise BadInput(
            "No random sample has been reviewed: give a labelled set's PATH, or run `groundmill review send`."
        )
    return _Material(REVIEWED, cases, workspace.settings, StageCache(lake, plan).models)
