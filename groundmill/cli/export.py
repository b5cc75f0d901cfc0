"""`export` and `export-labels`: a release, or a robot dataset's labels, for other tools."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from groundmill.cli.options import argument, option
from groundmill.cli.release import ReleaseArgument, release_folder
from groundmill.cli.startup import rejections_for
from groundmill.errors import BadInput
from groundmill.settings.workspace import Workspace
from groundmill.util.progress import log

ExportFormat = Literal["llama-factory", "ms-swift", "trl", "qwen-vl", "llava", "coco"]
OutOption = Annotated[Path, option("DIR", "A new or empty folder, or an earlier export to replace.")]
_LEAST_MAX_PIXELS = 224 * 224


def export(
    name: ReleaseArgument,
    format_name: Annotated[ExportFormat, typer.Option("--format", help="The tool that will read it.")],
    out: OutOption,
    convention: Annotated[str | None, option("C", "How the model writes coordinates, such as json_1000.")] = None,
    where: Annotated[str | None, option("SQL", "Only questions that match, as in \"family = 'count'\".")] = None,
    max_pixels: Annotated[
        int | None, option("N", "For Qwen2.5-VL's conventions, the largest area of an image.", min=_LEAST_MAX_PIXELS)
    ] = None,
) -> None:
    """Write a release for LLaMA-Factory, ms-swift, TRL, Qwen-VL or LLaVA, or its evidence as COCO."""
    from groundmill.release.export import export_release
    from groundmill.release.rejected import count_rejected_in

    folder, (rejections, settings) = release_folder(name), rejections_for(name)
    samples = export_release(folder, format_name, out, convention=convention, where=where, max_pixels=max_pixels)
    if count := count_rejected_in(folder, rejections, settings):
        log(f"Warning: {count:,} of the release's answers have been rejected since. Build it again to leave them out.")
    held = ", ".join(f"{count:,} {split}" for split, count in samples.items())
    print(f"Exported to {out}. Samples: {held or 'none, since the release is empty'}.")


def export_labels(
    name: Annotated[str, argument("DATASET", "A LeRobot dataset's name in groundmill.yaml.")], out: OutOption
) -> None:
    """Write a LeRobot dataset's boxes, masks and tracks, keyed by its own episode, frame and camera."""
    from groundmill.lake.commits import Lake
    from groundmill.lake.labels import StageCache
    from groundmill.release.export import lerobot
    from groundmill.release.rejected import RejectedAnswers
    from groundmill.tasks.planning.decided import decided_plan

    lake = Lake.of(workspace := Workspace.open())
    if not (dataset := (listed := {each.name: each for each in workspace.datasets}).get(name)):
        raise BadInput(f"There is no dataset named {name!r}. Listed: {', '.join(listed) or 'none'}.")
    plan = decided_plan(lake, workspace.settings.model_copy(update={"datasets": (dataset,)}))
    rejected = RejectedAnswers.of(lake, workspace.settings).frame_ids
    rows = lerobot.export_labels(dataset, StageCache(lake, plan), plan, rejected, out)
    print(f"Exported to {out}: {rows['objects']:,} objects in {rows['frames']:,} frames.")
