"""The manual's links and paths lead somewhere, and its reference covers every command and setting."""

import os
import re
from pathlib import Path
from typing import get_args

import pytest
import typer.main
from pydantic import BaseModel

from groundmill.annotators.backends import registered
from groundmill.cli import app
from groundmill.lake.commits import Lake
from groundmill.lake.index import connect
from groundmill.release.recipe import Recipe
from groundmill.settings.schema import Calibration, Settings

REPOSITORY = Path(__file__).parent.parent
MANUAL = sorted((REPOSITORY / "docs").rglob("*.md"))
PAGES = [*sorted(REPOSITORY.glob("*.md")), *MANUAL]
FOLDERS = "annotators benchmarks deploy docs flows groundmill qa_templates tasks tests training".split()
# Paths in a workspace, a lake or the user's cache, which only look like the repository's.
NOT_IN_THE_REPOSITORY = {"groundmill/label-indexes"}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPOSITORY)))


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def links(page):
    """Each relative link's file and anchor."""
    targets = [each.partition("#") for each in re.findall(r"\]\(([^)\s]+)\)", prose(page)) if "://" not in each]
    return [(Path(os.path.normpath(page.parent / (path or page.name))), anchor) for path, _, anchor in targets]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def words_in_code(text):
    return {word for span in re.findall(r"`([^`]+)`", text) for word in re.findall(r"[\w-]+", span)}


def commands(group, prefix=""):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{prefix}{name} ")
        else:
            yield prefix + name, command


def setting_names(annotation):
    if annotation is Calibration:  # `calibrate` writes it; nobody sets its keys
        return
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield field.alias or name
            yield from setting_names(field.annotation)
    for argument in get_args(annotation):
        yield from setting_names(argument)


@each_page
def test_every_link_leads_to_a_file_and_a_heading(page):
    broken = [
        f"{path}#{anchor}"
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert not broken


@each_page
def test_every_path_that_a_page_names_exists(page):
    pattern = rf"[` ]((?:{'|'.join(FOLDERS)})/[a-z0-9_./-]*)[` ]"
    named = set(re.findall(pattern, " ".join(re.findall(r"`[^`]+`", prose(page))))) - NOT_IN_THE_REPOSITORY
    assert not [path for path in named if not (REPOSITORY / path).exists()]


def test_every_module_that_a_page_runs_exists():
    text = " ".join(page.read_text(encoding="utf-8") for page in PAGES)
    modules = re.findall(r"python -m ((?:groundmill|benchmarks|tests)[\w.]*)", text)
    paths = [REPOSITORY / module.replace(".", "/") for module in modules]
    assert paths
    assert not [path for path in paths if not (path.with_suffix(".py").exists() or (path / "__main__.py").exists())]


def test_every_page_that_the_source_names_exists():
    suffixes = {".py", ".sh", ".sql", ".yaml", ".jinja", ".env"}
    files = [path for folder in FOLDERS for path in (REPOSITORY / folder).rglob("*") if path.suffix in suffixes]
    # A page after `OWNER/REPOSITORY` is a citation of another project.
    texts = {path: re.sub(r"[\w-]+/[\w-]+:? docs/", "", path.read_text(encoding="utf-8")) for path in files}
    named = {(path, page) for path, text in texts.items() for page in re.findall(r"docs/[\w/-]+\.md", text)}
    assert len(named) > 10
    assert not [each for each in named if not (REPOSITORY / each[1]).exists()]


def test_the_readme_lists_every_page():
    assert not set(MANUAL) - {path for path, _ in links(REPOSITORY / "README.md")}


def test_the_reference_has_every_command_with_exactly_its_flags():
    text = prose(REPOSITORY / "docs/reference/commands.md")
    table, options_of_eval = text.split("\n## ")[:2]
    usages = re.findall(r"^\| `([^`]+)`", table, re.MULTILINE)
    found = dict(commands(typer.main.get_command(app)))
    assert len(usages) == len(found)
    for name, command in found.items():
        (usage,) = [each for each in usages if f"{each} ".startswith(f"{name} ")]
        documented = set(re.findall(r"--[a-z][a-z-]*", usage + (options_of_eval if name == "eval" else "")))
        flags = {flag for each in command.params for flag in each.opts + each.secondary_opts if flag.startswith("--")}
        assert documented == flags, name


def test_the_reference_has_every_setting_and_backend():
    names = set(setting_names(Settings))
    for backend in registered().values():
        names |= {backend.name, *setting_names(backend.Settings)}
    assert {"wudi_steps", "depth_unit_m", "closed_list_model"} <= names
    assert not names - words_in_code(prose(REPOSITORY / "docs/reference/settings.md"))


def test_the_reference_has_every_key_of_a_recipe():
    assert not set(setting_names(Recipe)) - words_in_code(prose(REPOSITORY / "docs/reference/release-format.md"))


def test_the_reference_has_every_view_with_its_columns(tmp_path):
    text = prose(REPOSITORY / "docs/reference/lake.md").partition("## Views")[2]
    rows = dict(re.findall(r"^\| `(\w+)` (.*)", text, re.MULTILINE))
    with connect(Lake(tmp_path)) as database:
        views = [name for (name,) in database.sql("SHOW TABLES").fetchall()]
        assert sorted(views) == sorted(rows)
        for view in views:
            undocumented = set(database.sql(f"FROM {view}").columns) - words_in_code(rows[view])
            assert undocumented in (set(), {"dataset", "episode", "models"}), view
