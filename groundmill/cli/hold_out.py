"""`hold-out`: a RobotGrounding benchmark from the user's own episodes."""

from typing import Annotated

import typer

from groundmill.cli.options import JsonFlag, argument, flag, option
from groundmill.cli.output import print_json, print_table
from groundmill.errors import BadInput
from groundmill.settings.workspace import Workspace


def hold_out(
    name: Annotated[str, argument("NAME", "The benchmark's name.")],
    datasets: Annotated[
        list[str],
        typer.Option("--dataset", metavar="D", help="A dataset to take episodes from, or D=IDS. It can be repeated."),
    ],
    episodes: Annotated[str | None, option("IDS", "Ids, ranges or patterns, such as 3,90-99, in each dataset.")] = None,
    share: Annotated[float | None, option("S", "A seeded share of each dataset's finished episodes.")] = None,
    reviewed_only: Annotated[
        bool, flag("--reviewed-only", "Ask only what rests on labels that people reviewed.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Make a RobotGrounding benchmark of some episodes, and keep them out of every later release."""
    if episodes is not None and share is not None:
        raise BadInput("Give either --episodes or --share.")
    if share is not None and not 0 < share <= 1:
        raise BadInput(f"--share is {share:g}, and must be over 0 and at most 1: 0.05 holds out one episode in 20.")
    from groundmill.evaluation.benchmarks.robot.build import hold_out_episodes
    from groundmill.evaluation.benchmarks.robot.folder import PAGE_FILE, read_robot_manifest
    from groundmill.lake.commits import Lake
    from groundmill.tasks.planning.decided import decided_plan

    lake = Lake.of(workspace := Workspace.open())
    lake.check_writer()
    ids = _ids_by_dataset(datasets, episodes, {each.name for each in workspace.settings.datasets})
    if share is None and (unsaid := [dataset for dataset, own in ids.items() if own is None]):
        raise BadInput(f"Which episodes of {unsaid[0]}? Give either --episodes or --share, or write {unsaid[0]}=IDS.")
    wanted = tuple(each for each in workspace.settings.datasets if each.name in ids)
    plan = decided_plan(lake, workspace.settings.model_copy(update={"datasets": wanted}))
    folder = hold_out_episodes(workspace, lake, plan, name, ids, share=share, reviewed_only=reviewed_only)
    manifest = read_robot_manifest(folder)
    if as_json:
        said = {"folder": str(folder), "empty_groups": manifest.empty_groups, "notes": manifest.notes()}
        print_json(manifest.model_dump(exclude={"checksums"}) | said)
        return
    held = ", ".join(f"{len(ids):,} of {dataset}" for dataset, ids in manifest.episodes.items())
    print(f"Wrote {folder}. Episodes that no later release will hold: {held}.")
    print_table(("group", "questions"), manifest.questions_by_group.items())
    print("\n".join(manifest.notes()))
    print(f"Check its questions in {folder / PAGE_FILE}")


def _ids_by_dataset(datasets: list[str], usual_ids: str | None, listed: set[str]) -> dict[str, str | None]:
    found: dict[str, str | None] = {}
    for text in datasets:
        dataset, is_given, own = (text, "", "") if text in listed else text.partition("=")
        dataset, ids = dataset if text in listed else dataset.strip(), own if is_given else usual_ids
        if found.setdefault(dataset, ids) != ids:
            raise BadInput(f"Dataset {dataset} is given twice. List all its episodes at once, with commas.")
    return found
