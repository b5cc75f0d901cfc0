"""`release`, and the commands that read a published one: `audit` and `diff`."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from groundmill.cli.options import GpusOption, JsonFlag, ProfileOption, argument, flag
from groundmill.cli.output import print_json, print_table
from groundmill.cli.startup import check_inputs, rejections_for, start_prefect
from groundmill.errors import BadInput, GroundmillError
from groundmill.settings.schema import Settings
from groundmill.settings.workspace import Workspace
from groundmill.util.progress import printable

_RELEASE_HELP = "A release, NAME@VERSION, or a release's folder."
ReleaseArgument = Annotated[str, argument("NAME", _RELEASE_HELP)]


def release_folder(name: str) -> Path:
    from groundmill.lake.files import Storage
    from groundmill.lake.releases import MANIFEST_FILE, find_release

    if (Path(name) / MANIFEST_FILE).is_file():
        return Path(name)
    if "/" in name:  # no release's name has one
        raise BadInput(f"{name} is not a release's folder: it has no {MANIFEST_FILE}.")
    return find_release(Storage.of(Workspace.open()), name)


def audit(name: ReleaseArgument, as_json: JsonFlag = False) -> None:
    """Re-check every answer and every rule of a published release."""
    from groundmill.release import blind
    from groundmill.release.audit import audit_release
    from groundmill.tasks.cluster import Cluster
    from groundmill.tasks.executors.ray_executor import executor_for

    workspace = None
    with suppress(BadInput):  # a release's folder can be audited anywhere
        workspace = Workspace.open()
    with Cluster(runs_models=False) as cluster:
        executor = executor_for(workspace.settings if workspace else Settings(), cluster)
        result = audit_release(release_folder(name), executor, workspace)
    title = f"Release {result.release}, version {result.version}"
    if as_json:
        print_json(result.model_dump())
    elif result.passed:
        print(f"{title}, passed: {result.answers_checked:,} answers in {result.samples:,} samples were checked.")
        print_table(blind.HEADER, blind.rows_of(result.blind_scores))
        for name, found in result.text_only.items():
            print(f"Guessed from the words alone, {name}: {found.accuracy:.0%} (majority: {found.majority_rate:.0%}).")
    else:
        print_table(("check", "where", "problem"), ((each.check, each.where, each.problem) for each in result.faults))
    if not result.passed:
        raise GroundmillError(f"{title}, failed its audit. Faults: {sum(result.faults_by_check.values()):,}.")


def diff(
    a: Annotated[str, argument("A", _RELEASE_HELP)],
    b: Annotated[str, argument("B", "The release to compare it with.")],
    as_json: JsonFlag = False,
) -> None:
    """Show what changed from release A to release B."""
    from groundmill.release.diff import diff_releases

    found = diff_releases(release_folder(a), release_folder(b), *rejections_for(a, b))
    if as_json:
        print_json(found.model_dump())
        return
    print(f"A: {found.a}\nB: {found.b}")
    for title, tally in (("Images", found.images), ("Questions", found.questions), ("Samples", found.samples)):
        print(f"{title}:", ", ".join(f"{count:,} {change.replace('_', ' ')}" for change, count in tally.items()))
    if found.rejected:
        removed = sum(each.questions for each in found.rejected)
        print(f"Rejections account for {removed:,} of the {found.questions['removed']:,} removed.")
        cells = ((r.rejected_id, r.kind, r.reviewer, r.reason, f"{r.questions:,}") for r in found.rejected)
        print_table(("rejected", "kind", "by", "why", "questions"), cells)
    if found.changes:
        print_table(("changed", "A", "B"), ((each.key, _shown(each.a), _shown(each.b)) for each in found.changes))
    if found.examples:
        rows = ([_shown(each[key]) for key in ("change", "dataset", "question", "a", "b")] for each in found.examples)
        print_table(("example", "dataset", "question", "answer in A", "answer in B"), rows)


def _shown(value: object) -> str:
    return "-" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def run_release(
    workspace: Workspace, name: str, *, annotate_first: bool, train: bool | None, gpus: int | None = None
) -> Path:
    """Returns the path of the report."""
    from groundmill.lake.releases import REPORT_FILE
    from groundmill.release.recipe import load_recipe

    load_recipe(workspace, name)
    if annotate_first:
        check_inputs(workspace)
    start_prefect()
    from groundmill.flows.build_release import build_release

    folder, profile = str(workspace.folder), workspace.settings.profile
    return build_release(name, folder, annotate_first, profile, train=train, train_gpus=gpus) / REPORT_FILE


def _show_dry_run(workspace: Workspace, name: str, as_json: bool) -> None:
    from groundmill.lake.commits import Lake
    from groundmill.release import blind, mix
    from groundmill.release.dry_run import dry_run
    from groundmill.release.recipe import load_recipe
    from groundmill.tasks.planning.decided import decided_plan

    recipe = load_recipe(workspace, name)
    with (lake := Lake.of(workspace)).in_use():
        found = dry_run(lake, decided_plan(lake, workspace.settings), recipe, workspace)
    if as_json:
        print_json(found.model_dump())
        return
    if found.answers:
        print_table(mix.HEADER, mix.table_of(found.mix))
        print_table(blind.HEADER, blind.rows_of(found.blind_scores))
    print(*map(printable, found.sentences()), sep="\n")


def release(
    name: Annotated[str, argument("NAME", "A recipe, such as 1.5m.")],
    no_annotate: Annotated[bool, flag("--no-annotate", "Build from the lake as it is; run no model.")] = False,
    no_train: Annotated[bool, flag("--no-train", "Do not fine-tune on it.")] = False,
    dry_run: Annotated[bool, flag("--dry-run", "Show the mix and the blind scores; publish nothing.")] = False,
    as_json: Annotated[bool, flag("--json", "With --dry-run: print one JSON value.")] = False,
    gpus: GpusOption = None,
    profile: ProfileOption = None,
) -> None:
    """Annotate what is pending, generate, audit and publish a release, and train on it. Prints its report's path."""
    if as_json and not dry_run:
        raise BadInput("--json goes with --dry-run.")
    workspace, train = Workspace.open(profile=profile), False if no_train else None
    if dry_run:
        _show_dry_run(workspace, name, as_json)
    else:
        print(run_release(workspace, name, annotate_first=not no_annotate, train=train, gpus=gpus))
