"""Pairing the lake's raw model outputs with a truth: a labelled set's, or reviewers'."""

import glob
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from groundmill.annotators.decide.reviews import reviewed_truth
from groundmill.errors import BadInput, Unreadable
from groundmill.lake.commits import Lake
from groundmill.lake.labels import StageCache
from groundmill.lake.reviews import reviews_by_episode
from groundmill.lake.tables import PlannedEpisode
from groundmill.quality.labelled_frames import LabelledFrames, episode_cases
from groundmill.quality.truth import Case, FrameTruth, plain
from groundmill.records.labels import STAGE_TABLES, STAGES, EpisodeLabels
from groundmill.settings.schema import DatasetSettings
from groundmill.sources import open_source
from groundmill.sources.labelled.source import LabelledSource

MAX_CASES = 5000  # they are held in memory with their images, and this many give a rate to half a point
MAX_EPISODES = 500
EPISODES_TO_LEARN_NAMES_FROM = 2000
_RAW_TABLES = [table for stage in STAGES if stage != "decide" for table in STAGE_TABLES[stage]]


class LabelledSet:
    """A dataset as the truth, and as the images that the annotators get to see."""

    def __init__(self, dataset: DatasetSettings) -> None:
        # Whoever measures against a set takes it for the whole truth, unless its settings deny that.
        as_truth = {"ignore_labels": None, "max_episodes": None, "complete": dataset.complete is not False}
        source = open_source(dataset.model_copy(update=as_truth))
        if not isinstance(source, LabelledSource):
            raise BadInput(f"{dataset.path} ({source.format}) has no labels to measure against.")
        self._source = source
        labels, synonyms, has_instructions = set(), set(), False
        for episode in source.episodes()[:EPISODES_TO_LEARN_NAMES_FROM]:
            try:
                images = source.reader.read(episode).pictures
            except Unreadable:
                continue
            for image in images:
                things = [
                    each
                    for each in image.labels
                    if each.name and each.kind == "thing" and (each.box or each.mask is not None)
                ]
                labels |= {each.name or "" for each in things}
                synonyms |= {synonym for each in things for synonym in each.other_names}
                has_instructions |= bool(image.instruction)
        if not labels:
            raise BadInput(f"{dataset.path} has no named boxes or masks to measure against.")
        # Only COCO's format promises that a name is labelled wherever it occurs.
        is_whole = source.format == "coco" and dataset.complete is not False
        self._covered = frozenset(map(plain, labels | synonyms)) if is_whole else frozenset()
        # Robot frames say what to look for through their instructions, as recordings do. Other images get the names.
        vocabulary = dataset.vocabulary or (None if has_instructions else tuple(sorted(labels)))
        max_episodes = dataset.max_episodes or MAX_CASES
        if max_episodes > MAX_CASES:
            raise BadInput(f"At most {MAX_CASES:,} images can be measured at once.")
        self.blind = dataset.model_copy(
            update={"ignore_labels": True, "vocabulary": vocabulary, "max_episodes": max_episodes}
        )

    def cases(self, lake: Lake, plan: Sequence[PlannedEpisode]) -> list[Case]:
        return [self.case_of(labels) for labels in _annotated(lake, plan)]

    def case_of(self, labels: EpisodeLabels) -> Case:
        return Case(labels, dict(self._truths(labels)))

    def _truths(self, labels: EpisodeLabels) -> Iterator[tuple[str, FrameTruth]]:
        true = EpisodeLabels(labels.dataset, labels.episode)
        self._source.import_into(true)
        # Without labels, each of a set's instants becomes a camera of its own.
        by_camera = {key: f for f in true.frames for key in (f.camera, f"{f.camera}/{f.frame_index}")}
        for frame in labels.frames:
            key = by_camera[frame.camera].frame_id
            objects = [each for each in true.objects if each.frame_id == key]
            coverage, roles = (
                [r for r in true.coverage if r.frame_id == key],
                [r for r in true.roles if r.frame_id == key],
            )
            # An image with no annotation at all may be one that nobody has got to yet.
            yield frame.frame_id, FrameTruth(objects, coverage, roles, self._covered if objects else frozenset())


class LabelledEpisodes:
    """Recordings, which the annotators see whole, and the truth of some of their keyframes."""

    def __init__(self, dataset: DatasetSettings, label_files: Sequence[Path]) -> None:
        if isinstance(source := open_source(dataset), LabelledSource):
            raise BadInput(f"{dataset.path} has labels of its own: leave out --labels.")
        self._files = [LabelledFrames(path, Path(dataset.path).name) for path in label_files]
        if not (images := [image for file in self._files for image in file.images]):
            raise BadInput(f"No labelled image has the `dataset` {Path(dataset.path).name!r}, or none at all.")
        self.frame_count, episodes = len(images), source.episodes()
        if all(image.episode for image in images):  # or which are labelled shows only once they are read
            if not (episodes := [each for each in episodes if each in {image.episode for image in images}]):
                raise BadInput(f"{dataset.path} has none of the labelled episodes, such as {images[0].episode!r}.")
            dataset = dataset.model_copy(update={"episodes": tuple(map(glob.escape, episodes))})
        if len(episodes) > MAX_EPISODES:
            raise BadInput(f"At most {MAX_EPISODES:,} episodes can be measured at once.")
        self.blind = dataset

    def cases(self, lake: Lake, plan: Sequence[PlannedEpisode]) -> list[Case]:
        return episode_cases(_annotated(lake, plan), self._files)


def reviewed_cases(lake: Lake, plan: Sequence[PlannedEpisode], samples: Collection[str]) -> list[Case]:
    """The frames that were reviewed in those kinds of sample."""
    reviews = reviews_by_episode(lake)
    wanted = {
        key: frames for key, rows in reviews.items() if (frames := {r.frame_id for r in rows if r.sample in samples})
    }
    episodes = [planned for planned in plan if (planned.dataset, planned.episode) in wanted][:MAX_CASES]
    cases = []
    for labels in _annotated(lake, episodes) if episodes else ():
        key = (labels.dataset, labels.episode)
        reviewed = [frame for frame in labels.frames if frame.frame_id in wanted[key]]
        cases.append(Case(labels, {f.frame_id: FrameTruth(*reviewed_truth(f, reviews[key])) for f in reviewed}))
    return [case for case in cases if case.truths]


def _annotated(lake: Lake, plan: Sequence[PlannedEpisode]) -> Iterator[EpisodeLabels]:
    results = StageCache(lake, plan)
    return results.read([planned for planned in plan if results.is_done(planned, "verify")], _RAW_TABLES, images=True)
