"""A small filled lake, and ways to look into it."""

import shutil

from groundmill.lake.commits import Lake
from groundmill.settings.workspace import Workspace
from tests.support.lerobot_writer import write_lerobot
from tests.support.workspaces import WorkspaceDriver

VIEWS = ("episodes", "frames", "detections", "segments", "verdicts", "objects", "coverage")


def rows_of(mill):
    with mill.database() as database:
        return [database.execute(f"FROM {view} ORDER BY ALL").fetchall() for view in VIEWS]


def lake_of(mill):
    return Lake.of(Workspace.open(mill.folder))


def filled(tmp_path, **settings):
    """With a commit for each episode and stage, as many nights would leave."""
    mill = WorkspaceDriver(tmp_path / "workspace", write_lerobot(tmp_path / "discs", 2), **settings)
    mill.annotate_in_process(commit_each=True)
    return mill


def copy_of(mill, tmp_path):
    """Filling a lake takes seconds, and copying one does not. The copy shares the dataset, which must not change."""
    return WorkspaceDriver(shutil.copytree(mill.folder, tmp_path / mill.folder.name), **mill.settings)


def first_shard(mill, table):
    return min((mill.folder / "lake/tables" / table).iterdir())
