"""Boxes on some frames of some recordings: a COCO file whose images name a frame, and need no image file."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from groundmill.errors import BadInput
from groundmill.quality.truth import Case, FrameTruth, plain
from groundmill.records.labels import Coverage, EpisodeLabels, Frame, SceneObject
from groundmill.settings.yaml_files import validate
from groundmill.util.text_files import parse_json, read_text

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

    def is_of(self, frame: Frame, episode: str) -> bool:
        is_there = frame.source_path == self.recording or (
            episode == self.episode and self.camera in (None, frame.camera)
        )
        return is_there and self.episode in (None, episode) and frame.frame_index == self.frame_index


class _Annotation(_Row):
    image_id: str
    category_id: str
    bbox: tuple[float, float, Extent, Extent]
    iscrowd: bool = False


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
        self._file = file = validate(_File, parse_json(read_text(path), path), path)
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
                yield frame.frame_id, FrameTruth(objects, coverage, [], self._covered if objects else frozenset())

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
