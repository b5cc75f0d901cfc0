"""Finding the images of the benchmarks under `evaluation.benchmarks`, which trained models are scored on."""

from collections.abc import Iterator
from pathlib import Path

from groundmill.errors import BadInput
from groundmill.lake.files import Storage
from groundmill.lake.releases import MANIFEST_FILE, find_release, latest_releases
from groundmill.release import benchmark_names
from groundmill.release.benchmark_names import ALL_SEVEN, AVG_7, HELD_OUT, PUBLIC, ROBOT_GROUNDING
from groundmill.settings.schema import DatasetSettings
from groundmill.settings.workspace import Workspace

_OWN_IMAGES = "images.parquet"  # of a benchmark that `hold-out` made


def scored_benchmarks(workspace: Workspace) -> list[DatasetSettings]:
    """Those that `benchmarks` does not already cover whole."""
    covered = {each.path for each in workspace.benchmarks if each.episodes is None and each.skip_episodes is None}
    taken, found = {each.name for each in workspace.benchmarks}, []
    for name, path in _locations(workspace):
        if path not in covered:
            covered.add(path)
            found.append(DatasetSettings(name=f"{name} (evaluation)" if name in taken else name, path=path))
    return found


def scored_release(workspace: Workspace) -> Path | None:
    """The release whose validation split models are scored on, once there is one."""
    if not (data := _listed(workspace).get(HELD_OUT)):
        return None
    if (folder := Path(workspace.resolve(data)) / MANIFEST_FILE).is_file():
        return folder.parent
    storage = Storage.of(workspace)
    is_to_come = not {"/", "@"} & set(data) and data not in latest_releases(storage)
    try:
        return None if is_to_come else find_release(storage, data)
    except BadInput as error:
        raise BadInput(f"evaluation.benchmarks.{HELD_OUT} cannot be kept out of training: {error}") from error


def _listed(workspace: Workspace) -> dict[str, str | None]:
    known = (*PUBLIC, HELD_OUT, ROBOT_GROUNDING, ALL_SEVEN)
    as_written = workspace.settings.evaluation.benchmarks
    listed = {benchmark_names.spelt_as_one_of(known, key) or key: data for key, data in as_written.items()}
    return dict.fromkeys(AVG_7 if ALL_SEVEN in listed else ()) | listed


def _locations(workspace: Workspace) -> Iterator[tuple[str, str]]:
    for name, data in _listed(workspace).items():
        if name in PUBLIC:
            yield name, benchmark_names.public_location(name, data and workspace.resolve_model(data))
        elif name == ROBOT_GROUNDING:
            made_here = Storage.of(workspace).download("benchmarks").glob(f"[!.]*/{_OWN_IMAGES}")
            by_name = {path.parent.name: path for path in sorted(made_here)}
            if data:
                by_name = {name: by_name.get(data) or Path(workspace.resolve(data), _OWN_IMAGES)}
            yield from ((own_name, str(path)) for own_name, path in by_name.items())
        elif name in (HELD_OUT, ALL_SEVEN):
            continue
        elif data:
            yield name, workspace.resolve(data)
        elif not benchmark_names.spelt_as_one_of((each.name for each in workspace.benchmarks), name):
            raise BadInput(
                f"evaluation.benchmarks lists {name} with no data, so it cannot be kept out of the release. Give its "
                f"question file there, or list a copy with `groundmill add PATH --exclude --name {name}`."
            )
