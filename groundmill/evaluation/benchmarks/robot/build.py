"""Making a RobotGrounding benchmark from the lake's finished episodes. No model runs."""

import itertools
import re
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import pyarrow.parquet as pq

from groundmill.errors import BadInput
from groundmill.evaluation.benchmarks.robot import episodes as held
from groundmill.evaluation.benchmarks.robot import folder
from groundmill.evaluation.benchmarks.robot.folder import IMAGES_FILE, QUESTIONS_FILE, RobotManifest, StoredQuestion
from groundmill.evaluation.benchmarks.robot.page import write_questions_page
from groundmill.evaluation.benchmarks.robot.questions import candidates_in, select
from groundmill.lake.arrow import schema_of, to_table
from groundmill.lake.commits import Lake
from groundmill.lake.index import connect
from groundmill.lake.labels import StageCache
from groundmill.lake.reviews import reviews_by_episode
from groundmill.lake.scenes import scenes_by_episode
from groundmill.lake.tables import PlannedEpisode
from groundmill.qa_templates.base import NameCounts
from groundmill.release.generate.draft import name_counts_in
from groundmill.release.rejected import RejectedAnswers
from groundmill.release.shards import StoredImage
from groundmill.settings.workspace import Workspace
from groundmill.simulator.reader import SimulatedDataset
from groundmill.util.atomic import move_into_place
from groundmill.util.hashing import sha256_file
from groundmill.util.progress import progress_bar

_IMAGES_PER_ROW_GROUP = 64


def hold_out_episodes(
    workspace: Workspace,
    lake: Lake,
    plan: Sequence[PlannedEpisode],
    name: str,
    datasets: Mapping[str, str | None],
    *,
    share: float | None = None,
    reviewed_only: bool = False,
) -> Path:
    """Writes the benchmark's folder and lists its episodes under `benchmarks`. On bad input it does neither.

    `datasets` gives the ids of each one's episodes, or None to draw a `share` of them.
    """
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise BadInput(f"{name!r} cannot name a benchmark: use only letters, digits, dots, dashes and underscores.")
    plan = [planned for planned in plan if planned.dataset in datasets]
    results = StageCache(lake, plan)
    listed, chosen = {each.name: each for each in workspace.settings.datasets}, []
    for dataset, episodes in sorted(datasets.items()):
        if dataset not in listed:
            raise BadInput(f"The workspace has no dataset {dataset!r}. It has: {', '.join(listed) or 'none'}.")
        own = [planned for planned in plan if planned.dataset == dataset]
        if not (finished := [planned for planned in own if results.is_finished(planned)]):
            raise BadInput(f"No episode of dataset {dataset} is finished: run `groundmill annotate`.")
        if episodes is not None or share is None:
            chosen += held.named_episodes(listed[dataset], own, episodes or "", results)
        else:
            chosen += held.drawn_episodes(_reviewed(lake, finished) if reviewed_only else finished, share)
    with connect(lake, plan) as database:
        name_counts = name_counts_in(database)
    candidates = _candidates(workspace, results, chosen, name_counts)
    rejected = RejectedAnswers.of(lake, workspace.settings)
    questions = select(
        each for each in candidates if (each.origin == "reviewed" or not reviewed_only) and not rejected.covers(each)
    )
    if not questions:
        raise BadInput(
            f"No question {'that rests on reviews alone ' * reviewed_only}can be asked about those episodes: "
            f"{'review more of their frames' if reviewed_only else 'hold out others'}."
        )
    ids = {key: [each.episode for each in own] for key, own in itertools.groupby(chosen, lambda each: each.dataset)}
    path, version = lake.storage.download(f"benchmarks/{name}"), folder.version_of(ids, questions)
    if path.exists() and folder.read_robot_manifest(path).version != version:
        raise BadInput(f"The benchmark {name} exists with other questions, and never changes: choose another name.")
    entries = held.exclusions(workspace, name, ids)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=path.parent) as scratch:
        (draft := Path(scratch, name)).mkdir()
        pq.write_table(to_table(questions, StoredQuestion), draft / QUESTIONS_FILE, compression="zstd")
        _write_images(draft / IMAGES_FILE, results, chosen, questions)
        by_group = Counter(group for each in questions for group in folder.groups_of(each.kind))
        manifest = RobotManifest(
            format_version=folder.FORMAT_VERSION,
            name=name,
            version=version,
            episodes=ids,
            questions=len(questions),
            questions_by_group={group: by_group[group] for group in folder.GROUPS},
            questions_by_origin=dict(Counter(each.origin for each in questions).most_common()),
            trained_on_by=held.releases_trained_on(lake.storage, chosen),
            checksums={file: sha256_file(draft / file) for file in (QUESTIONS_FILE, IMAGES_FILE)},
        )
        (draft / folder.MANIFEST_FILE).write_text(manifest.model_dump_json(indent=1), encoding="utf-8")
        write_questions_page(draft, manifest, questions)
        # First, so that no benchmark ever exists whose episodes a release could still take.
        held.list_as_benchmarks(workspace, entries)
        if not path.exists():
            move_into_place(draft, path)
    lake.storage.upload_folder(path, last=QUESTIONS_FILE)
    return path


def _reviewed(lake: Lake, episodes: Sequence[PlannedEpisode]) -> list[PlannedEpisode]:
    reviews = reviews_by_episode(lake)
    return [planned for planned in episodes if (planned.dataset, planned.episode) in reviews]


def _candidates(
    workspace: Workspace, results: StageCache, chosen: Sequence[PlannedEpisode], name_counts: NameCounts
) -> Iterator[StoredQuestion]:
    simulated = {each.name for each in workspace.settings.datasets if each.format == SimulatedDataset.format}
    with progress_bar("questions", len(chosen), "episode") as bar:
        for planned, scenes in scenes_by_episode(results, chosen, images=True):
            is_simulated = planned.dataset in simulated and "import" in planned.stage_keys
            yield from candidates_in(list(scenes), name_counts, is_simulated=is_simulated)
            bar.update()


def _write_images(
    path: Path, results: StageCache, chosen: Sequence[PlannedEpisode], questions: Sequence[StoredQuestion]
) -> None:
    shown = {frame_id for each in questions for frame_id in each.frame_ids}
    frames = (frame for labels in results.read(chosen, ["frames"], images=True) for frame in labels.frames)
    images = (StoredImage(frame.frame_id, frame.image) for frame in frames if frame.frame_id in shown)
    with pq.ParquetWriter(path, schema_of(StoredImage), compression="zstd") as writer:
        while batch := list(itertools.islice(images, _IMAGES_PER_ROW_GROUP)):
            writer.write_table(to_table(batch, StoredImage))
