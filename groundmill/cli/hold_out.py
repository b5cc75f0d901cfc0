"""`hold-out`: a RobotGrounding benchmark from the user's own episodes."""

from typing import Annotated

import typer

from groundmill.cli.options import JsonFlag, argument, flag, option
from groundmill.cli.output import print_json, print_table
from groundmill.cli.startup import open_lake
from groundmill.errors import BadInput
from groundmill.settings.workspace import Workspace


def hold_out(
    name: Annotated[str, argument("NAME", "The benchmark's name.")],
    datasets: Annotated[
        list[str], typer.Option("--dataset", metavar="D", help="A dataset to take episodes from. It can be repeated.")
    ],
    episodes: Annotated[str | None, option("IDS", "Ids, ranges or patterns, such as 3,90-99, in each dataset.")] = None,
    share: Annotated[float | None, option("S", "A seeded share of each dataset's finished episodes.")] = None,
    reviewed_only: Annotated[
        bool, flag("--reviewed-only", "Ask only what rests on labels that people reviewed.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Make a RobotGrounding benchmark of some episodes, and keep them out of every later release."""
    if (episodes is None) == (share is None):
        raise BadInput("Give either --episodes or --share.")
    if share is not None and not 0 < share <= 1:
        raise BadInput(f"--share is {share:g}, and must be over 0 and at most 1: 0.05 holds out one episode in 20.")
    from groundmill.evaluation.benchmarks.robot.build import hold_out_episodes
    from groundmill.evaluation.benchmarks.robot.folder import read_robot_manifest
    from groundmill.tasks.planning.decided import decided_plan

    workspace, lake = Workspace.open(), open_lake()
    lake.check_writer()
    wanted = tuple(each for each in workspace.settings.datasets if each.name in datasets)
    plan = decided_plan(lake, workspace.settings.model_copy(update={"datasets": wanted}))
    folder = hold_out_episodes(
        workspace, lake, plan, name, datasets, episodes=episodes, share=share, reviewed_only=reviewed_only
    )
    manifest = read_robot_manifest(folder)
    if as_json:
        said = {"folder": str(folder), "empty_groups": manifest.empty_groups, "notes": manifest.notes()}
        print_json(manifest.model_dump(exclude={"checksums"}) | said)
        return
    held = ", ".join(f"{len(ids):,} of {dataset}" for dataset, ids in manifest.episodes.items())
    print(f"Wrote {folder}. Episodes that no later release will hold: {held}.")
    print_table(("group", "questions"), manifest.questions_by_group.items())
    print("\n".join(manifest.notes()))
