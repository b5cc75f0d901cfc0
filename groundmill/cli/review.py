"""`review`: sends predictions to Potato, and takes people's verdicts back."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from groundmill.cli.options import JsonFlag, argument, flag, option
from groundmill.cli.output import print_json, print_rows, print_table
from groundmill.cli.startup import open_lake
from groundmill.records.review import Sample

if TYPE_CHECKING:
    from groundmill.review.agreement import Agreement

app = typer.Typer(help="Have people check labels in Potato.", no_args_is_help=True, rich_markup_mode=None)


@app.command()
def send(
    out: Annotated[Path, option("DIR", "A new or empty folder.")],
    frames: Annotated[int, option("N", "How many frames.", min=1)] = 100,
    least_certain: Annotated[
        bool, flag("--least-certain", "The frames with the least certain labels, not a random sample.")
    ] = False,
    dataset: Annotated[str | None, option("D", "Only this dataset's frames, whoever labelled them.")] = None,
    seed: Annotated[int, option("S", "Another seed gives another random sample.")] = 0,
    reviewer: Annotated[list[str] | None, option("NAME", "Make a login for NAME. Repeat it for each reviewer.")] = None,
) -> None:
    """Write a Potato project of frames to review."""
    from groundmill.review.project import CONFIG_FILE, LOGINS_FILE, write_project

    sample: Sample = "least_certain" if least_certain else "random"
    items = write_project(open_lake(), out, frames, sample, dataset, seed, reviewer or ())
    predictions = sum(each.kind == "label" for item in items for each in item.expressions)
    folder = shlex.quote(str(out))
    print(f"Wrote {len(items):,} frames with {predictions:,} labels to {out}.")
    print(f"Review them at http://127.0.0.1:8000 with: (cd {folder} && potato start {CONFIG_FILE})")
    print(f"Each reviewer's name and password are in {out / LOGINS_FILE}.")
    print(f"Then run: groundmill review take {folder}")


@app.command()
def take(
    folder: Annotated[Path, argument("DIR", "A project that `review send` wrote.")], as_json: JsonFlag = False
) -> None:
    """Store a project's verdicts in the lake. Taking them again changes nothing."""
    from groundmill.review.take import take_verdicts

    taken = take_verdicts(open_lake(), folder)
    if as_json:
        print_json(taken.model_dump())
        return
    print(f"{taken.frames_reviewed:,} of {taken.frames:,} frames have verdicts. New or changed: {taken.new:,}.")
    print_rows([{"annotator": name} | counts for name, counts in taken.annotators.items()])
    print(f"Left out, since nobody answered them: {taken.unanswered:,} of {taken.expressions:,} expressions.")
    if taken.unnamed:
        print(f"Left out, since they have no name: {taken.unnamed:,} regions. Select each in Potato and type one.")
    _print_agreement(taken.agreement)
    if taken.new:
        print("The next `groundmill annotate` or `groundmill release` applies them.")


@app.command()
def agreement(as_json: JsonFlag = False) -> None:
    """Show how well annotators agree, over every project taken so far."""
    from groundmill.lake.reviews import reviews_in_force
    from groundmill.review.agreement import agreement_of

    found = agreement_of(reviews_in_force(open_lake()))
    if as_json:
        print_json(found.model_dump())
    else:
        _print_agreement(found)


def _print_agreement(found: "Agreement") -> None:
    measures = [
        ("labels", found.labels.pairs, "share judged alike", found.labels.same_verdict),
        ("regions", found.regions.pairs, "mean IoU", found.regions.mean_iou),
        ("regions drawn or moved", found.regions.drawn_pairs, "mean IoU", found.regions.drawn_mean_iou),
        ("points", found.points.pairs, "mean distance", found.points.mean_distance),
        ("points", found.points.pairs, "median distance", found.points.median_distance),
        ("captions", found.captions.pairs, "Krippendorff's alpha", found.captions.alpha),
    ]
    rows = [(*row[:3], "-" if row[3] is None else f"{row[3]:.3f}") for row in measures if row[1]]
    if rows:
        print_table(("agreement on", "pairs", "measure", "value"), rows)
    else:
        print(
            "There is no agreement to report until two annotators have judged the same label or drawn the same object."
        )
