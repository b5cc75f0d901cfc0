"""From a benchmark's name to its questions."""

from pathlib import Path

from groundmill.errors import BadInput
from groundmill.evaluation.benchmark import Benchmark
from groundmill.evaluation.benchmarks.ace_suite import OWN_QUESTION_FILE, SUITE, BySimulator
from groundmill.evaluation.benchmarks.held_out import load_held_out
from groundmill.evaluation.benchmarks.public.loading import load_public
from groundmill.evaluation.benchmarks.question_files import load_question_file
from groundmill.evaluation.benchmarks.robot import load_robot_grounding
from groundmill.evaluation.benchmarks.robot.folder import find_robot_grounding
from groundmill.lake.files import Storage
from groundmill.lake.releases import MANIFEST_FILE, find_release
from groundmill.release.benchmark_names import ALL_SEVEN, AVG_7, HELD_OUT, PUBLIC, ROBOT_GROUNDING, spelt_as_one_of
from groundmill.settings.workspace import Workspace

NAMES = (*PUBLIC, ROBOT_GROUNDING, HELD_OUT, OWN_QUESTION_FILE, *SUITE)


def canonical_name(name: str) -> str:
    if (known := spelt_as_one_of((*NAMES, ALL_SEVEN), name)) is None:
        raise BadInput(f"There is no benchmark named {name!r}. Choose from: {ALL_SEVEN}, {', '.join(NAMES)}.")
    return known


def benchmarks_named(asked: dict[str, str | None], workspace: Workspace) -> dict[str, str | None]:
    """Each with its data: what was given, or else what the settings list."""
    listed = {canonical_name(name): data for name, data in workspace.settings.evaluation.benchmarks.items()}
    found: dict[str, str | None] = {}
    for name, data in ((canonical_name(name), data) for name, data in asked.items()):
        if name == ALL_SEVEN and data:
            raise BadInput("The seven benchmarks have a folder each: list them under evaluation.benchmarks.")
        for each in AVG_7 if name == ALL_SEVEN else (name,):
            found[each] = data or found.get(each) or listed.get(each)
    return found


def load_benchmark(
    name: str, data: str | None, workspace: Workspace, convention: str | None, rule: str | None = None
) -> Benchmark:
    # A hub id, a release's name and a path can all look alike, and what exists decides.
    location = data and workspace.resolve_model(data)
    if name in PUBLIC:
        return load_public(name, location, convention, rule)
    if rule:
        raise BadInput(f"{name} has only one rule.")
    if name == ROBOT_GROUNDING:
        Storage.of(workspace).download("benchmarks")
        return load_robot_grounding(find_robot_grounding(workspace.lake_folder, location), convention)
    if isinstance(entry := SUITE.get(name), BySimulator):
        raise BadInput(
            f"{entry.title} runs in {entry.simulator}, which can call your model on an OpenAI-compatible server."
        )
    if not location or not data:
        raise BadInput(f"{name} needs --data: {'a release' if name == HELD_OUT else 'a question file'}.")
    if name == HELD_OUT:
        is_folder = Path(location, MANIFEST_FILE).is_file()
        folder = Path(location) if is_folder else find_release(Storage.of(workspace), data)
        return load_held_out(folder, convention, workspace.settings.evaluation.max_held_out_questions)
    return load_question_file(None if name == OWN_QUESTION_FILE else name, workspace.resolve(location))
