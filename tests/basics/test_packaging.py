import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

import groundmill
from groundmill.tasks.cluster import Cluster
from tests.support.processes import REPOSITORY

SECRET_FILES = ("deploy/docker/prod.env", "deploy/docker/secret.txt", "deploy/kubernetes/secret.yaml", "tasks/.env")


def test_a_wheel_built_from_the_sdist_holds_the_linked_folders_and_the_data(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "build", "--no-isolation", "-o", tmp_path, REPOSITORY], check=True, capture_output=True
    )
    (wheel,) = tmp_path.glob("*.whl")
    shipped = {name.removeprefix("groundmill/") for name in zipfile.ZipFile(wheel).namelist()}
    linked = ("flows", "tasks", "annotators", "qa_templates", "training", "deploy")
    assert shipped >= {
        *(f"{folder}/__init__.py" for folder in linked),
        "deploy/recipes/1.5m.yaml",
        "qa_templates/wordings.yaml",
        "names/lexicon.yaml",
        "lake/views.sql",
        "release/report/report.html.jinja",
        "training/report.html.jinja",
        "demo_data/tabletop/meta/info.json",
        "demo_data/tabletop/videos/chunk-000/observation.images.front/episode_000000.mp4",
    }


@pytest.fixture
def clone_with_secrets(tmp_path):
    """With no .gitignore, as in Docker's build."""
    clone, linked = (
        tmp_path / "clone",
        [path.name for path in (REPOSITORY / "groundmill").iterdir() if path.is_symlink()],
    )
    for name in ("groundmill", *linked):
        unneeded = shutil.ignore_patterns("__pycache__", "demo_data")
        shutil.copytree(REPOSITORY / name, clone / name, symlinks=True, ignore=unneeded)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(REPOSITORY / name, clone)
    for name in SECRET_FILES:
        (clone / name).write_text("TOKEN=1")
    return clone


def secrets_among(paths):
    assert any(path.endswith("tasks/cluster.py") for path in paths)
    return [path for path in paths if path.endswith(SECRET_FILES)]


def test_no_package_holds_a_file_of_secrets(clone_with_secrets, tmp_path):
    command = [sys.executable, "-m", "hatchling", "build", "-d", tmp_path]
    subprocess.run(command, cwd=clone_with_secrets, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel, tarfile.open(next(tmp_path.glob("*.gz"))) as sdist:
        assert secrets_among(wheel.namelist()) + secrets_among(sdist.getnames()) == []


def test_no_node_is_sent_a_file_of_secrets(clone_with_secrets, monkeypatch):
    monkeypatch.setattr(groundmill, "__file__", str(clone_with_secrets / "groundmill/__init__.py"))
    with Cluster() as cluster:
        assert secrets_among([str(path) for path in Path(cluster._own_code()).rglob("*")]) == []
