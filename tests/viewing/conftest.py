import shutil

import pytest

from tests.support.coco_sets import write_scattered
from tests.support.lerobot_writer import CAMERAS, write_lerobot
from tests.support.releases import build
from tests.support.workspaces import WorkspaceDriver


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """A workspace with a labelled set and a recording, and their release `mine`."""
    folder = tmp_path_factory.mktemp("viewing")
    discs = {"name": "discs", "path": str(write_lerobot(folder / "discs", cameras=CAMERAS))}
    mill = WorkspaceDriver(folder / "workspace", datasets=[write_scattered(folder / "scattered", 8), discs])
    mill.annotate_in_process()
    mill.release = build(mill, "mine")
    return mill


@pytest.fixture
def copy(built, tmp_path):
    """Of `built`, for a test that changes it."""
    mill = WorkspaceDriver(shutil.copytree(built.folder, tmp_path / "workspace"), **built.settings)
    mill.run("take-over")
    mill.release = mill.folder / built.release.relative_to(built.folder)
    return mill
