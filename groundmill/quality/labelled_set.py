"""Pairing the lake's raw model outputs with a truth: a labelled set's, or reviewers'."""

import glob
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from groundmill.annotators.decide.reviews import reviewed_truth
from groundmill.annotators.decide.stage import Decide
from groundmill.errors import BadInput, Unreadable
from groundmill.lake.commits import Lake
from groundmill.lake.labels import StageCache
from groundmill.lake.reviews import reviews_by_episode
from groundmill.lake.tables import PlannedEpisode
from groundmill.quality.truth import Case, FrameTruth, GripperState, plain
from groundmill.records.labels import Coverage, EpisodeLabels, Frame, SceneObject
from groundmill.settings.schema import DatasetSettings
from groundmill.settings.yaml_files import validate
from groundmill.sources import open_source
from groundmill.sources.labelled.source import LabelledSource
from groundmill.util.text_files import read_json

Extent = Annotated[float, Field(gt=0)]


class _Row(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)


class _Image(_Row):
    id: str
    width: Extent
    height: Extent
    frame_index: int
    dataset: str | None = None  # its folder's name, where the file covers several
    # Either the first two, or the video's path within the dataset.
    episode: str | None = None
    camera: str | None = None
    recording: str | None = None
    gripper: GripperState | None = None
    task_done: bool | None = None

    def is_of(self, frame: Frame, episode: str) -> bool:
        by_camera = episode == self.episode and self.camera in (None, frame.camera)
        is_there = by_camera or frame.source_path == self.recording
        return is_there and self.episode in (None, episode) and frame.frame_index == self.frame_index


class _Annotation(_Row):
    image_id: str
    category_id: str
    bbox: tuple[float, float, Extent, Extent]
    iscrowd: bool = False
    held: bool = False


class _Category(_Row):
    id: str
    name: str
    synonyms: tuple[str, ...] = ()


class _File(_Row):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


class LabelledFrames:
    """Those of one dataset. Every object of a category must be boxed, or lie in an `iscrowd` region."""

    def __init__(self, path: Path, folder_name: str) -> None:
        self._file = file = validate(_File, read_json(path), path)
        self._categories = {each.id: each for each in file.categories}
        if unknown := {each.category_id for each in file.annotations} - self._categories.keys():
            raise BadInput(f"{path}: an annotation has the category_id {min(unknown)}, which is not in `categories`.")
        self.images = [each for each in file.images if each.dataset in (None, folder_name)]
        if nameless := [each.id for each in self.images if each.episode is None and each.recording is None]:
            raise BadInput(f"{path}: image {nameless[0]} needs an `episode` and a `camera`, or a `recording`.")
        self._episode_of: dict[str, str] = {}  # by image id
        self._covered = frozenset(plain(name) for each in file.categories for name in (each.name, *each.synonyms))

    def truths(self, labels: EpisodeLabels) -> Iterator[tuple[str, FrameTruth]]:
        for image in self.images:
            frames = [frame for frame in labels.frames if image.is_of(frame, labels.episode)]
            if len(frames) > 1:
                raise BadInput(f"Labelled image {image.id} needs a `camera`: episode {labels.episode} has several.")
            if frames and self._episode_of.setdefault(image.id, labels.episode) != labels.episode:
                raise BadInput(f"Labelled image {image.id} needs an `episode`: several share its video file.")
            for frame in frames:
                objects = list(self._objects(image, frame))
                ignored = {each.label for each in objects if not each.kept}
                complete = {each.label or "" for each in objects if each.label not in ignored}
                coverage = [Coverage(frame.frame_id, tuple(sorted(complete)), "complete", 1.0, "dataset")]
                rows = (each for each in self._file.annotations if each.image_id == image.id)
                held_ids = tuple(each.object_id for each, row in zip(objects, rows, strict=True) if row.held)
                covered, gripper = self._covered if objects else frozenset(), "holding" if held_ids else image.gripper
                yield frame.frame_id, FrameTruth(objects, coverage, [], covered, gripper, held_ids, image.task_done)

    def _objects(self, image: _Image, frame: Frame) -> Iterator[SceneObject]:
        across, down = frame.width / image.width, frame.height / image.height
        for number, each in enumerate(self._file.annotations):
            if each.image_id == image.id:
                (x, y, width, height), category = each.bbox, self._categories[each.category_id]
                yield SceneObject(
                    object_id=f"{frame.frame_id}-{number}",
                    frame_id=frame.frame_id,
                    label=category.name,
                    box=(x * across, y * down, (x + width) * across, (y + height) * down),
                    mask=None,
                    score=1.0,
                    kept=not each.iscrowd,
                    origin="dataset",
                    kind="ignore" if each.iscrowd else "thing",
                    other_names=category.synonyms,
                )


def episode_cases(episodes: Iterable[EpisodeLabels], files: Sequence[LabelledFrames]) -> list[Case]:
    """The episodes that have a labelled keyframe."""
    cases = (Case(labels, {key: truth for file in files for key, truth in file.truths(labels)}) for labels in episodes)
    return [case for case in cases if case.truths]


MAX_CASES = 5000  # they are held in memory with their images, and this many give a rate to half a point
MAX_EPISODES = 500
EPISODES_TO_LEARN_NAMES_FROM = 2000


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
                outlined = (each for each in image.labels if each.box or each.mask is not None)
                objects = [each for each in outlined if each.name and each.kind == "thing"]
                labels |= {each.name or "" for each in objects}
                synonyms |= {synonym for each in objects for synonym in each.other_names}
                has_instructions |= bool(image.instruction)
        if not labels:
            raise BadInput(f"{dataset.path} has no named boxes or masks to measure against.")
        is_whole = source.reader.labels_every_occurrence and dataset.complete is not False
        self._covered = frozenset(map(plain, labels | synonyms)) if is_whole else frozenset()
        # Robot frames say what to look for through their instructions, as recordings do. Other images get the names.
        vocabulary = dataset.vocabulary or (None if has_instructions else tuple(sorted(labels)))
        max_episodes = dataset.max_episodes or MAX_CASES
        if max_episodes > MAX_CASES:
            raise BadInput(f"At most {MAX_CASES:,} images can be measured at once.")
        as_input: dict[str, object] = {"ignore_labels": True, "vocabulary": vocabulary, "max_episodes": max_episodes}
        if source.format in ("cvat", "label-studio", "yolo", "voc"):  # or they would pass for plain folders of images
            as_input["format"] = source.format
        self.blind = dataset.model_copy(update=as_input)

    def cases(self, lake: Lake, plan: Sequence[PlannedEpisode]) -> list[Case]:
        return [self.case_of(labels) for labels in _annotated(lake, plan)]

    def case_of(self, labels: EpisodeLabels) -> Case:
        true = EpisodeLabels(labels.dataset, labels.episode)
        self._source.import_into(true)
        # Without labels, each of a set's instants becomes a camera of its own.
        by_camera = {key: f for f in true.frames for key in (f.camera, f"{f.camera}/{f.frame_index}")}
        truths = {}
        for frame in labels.frames:
            key = by_camera[frame.camera].frame_id
            objects = [each for each in true.objects if each.frame_id == key]
            coverage = [row for row in true.coverage if row.frame_id == key]
            roles = [row for row in true.roles if row.frame_id == key]
            # An image with no annotation at all may be one that nobody has got to yet.
            truths[frame.frame_id] = FrameTruth(objects, coverage, roles, self._covered if objects else frozenset())
        return Case(labels, truths)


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
    wanted = {key: {row.frame_id for row in rows if row.sample in samples} for key, rows in reviews.items()}
    episodes = [planned for planned in plan if planned.is_recording and wanted.get(planned.id)][:MAX_CASES]
    cases = []
    for labels in _annotated(lake, episodes) if episodes else ():
        key = (labels.dataset, labels.episode)
        reviewed = [frame for frame in labels.frames if frame.frame_id in wanted[key]]
        cases.append(Case(labels, {f.frame_id: FrameTruth(*reviewed_truth(f, reviews[key])) for f in reviewed}))
    return [case for case in cases if case.truths]


def _annotated(lake: Lake, plan: Sequence[PlannedEpisode]) -> Iterator[EpisodeLabels]:
    results = StageCache(lake, plan)
    return results.read([planned for planned in plan if results.is_done(planned, "verify")], Decide.reads, images=True)
