"""Any format's labelled images, as the lake's records."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass, replace

import numpy as np

from groundmill.errors import Unreadable, as_unreadable
from groundmill.imaging import masks
from groundmill.imaging.frame_encoding import make_frame
from groundmill.records.geometry import Box, Point, area, clip
from groundmill.records.labels import (
    Contact,
    ConversationTurn,
    Coverage,
    EpisodeLabels,
    Expression,
    Frame,
    Guess,
    Keyframe,
    Rle,
    Role,
    SceneObject,
    Track,
)
from groundmill.records.recording import CameraGeometry, Images
from groundmill.sources.base import Label, LabelledPicture, LabelledReader, RawEpisode, RecordingReader
from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.files.images import decode_picture, is_plain_rgb
from groundmill.sources.selection import chosen_episodes
from groundmill.util.hashing import digest, sha256_bytes

# A box with less than this inside the image is not a little outside: it belongs to another image or convention.
MIN_SHARE_INSIDE = 0.5
MAX_POINT_OUTSIDE_PX = 2
# How many fields each had when it was first released. Later ones count towards a hash only where they are set, so that
# a new field changes no stored fingerprint or id.
_FIRST_FIELDS: dict[type, int] = {Label: 9, LabelledPicture: 9}


class LabelledSource:
    guesses: tuple[Guess, ...] = ()

    def __init__(self, reader: LabelledReader) -> None:
        self.reader = reader
        self.format, self.location = reader.format, reader.files.location

    def episodes(self) -> list[str]:
        return chosen_episodes(self.reader)

    def signature(self, episode: str) -> str:
        return self.reader.signature(episode)

    @as_unreadable()
    def length(self, episode: str) -> int:
        return len({each.frame_index for each in _present_images(self.reader, episode)})

    @as_unreadable()
    def instruction(self, episode: str) -> str:
        return next((each.instruction for each in self.reader.read(episode).pictures if each.instruction), "")

    @as_unreadable()
    def fingerprint(self, episode: str) -> str:
        example = self.reader.read(episode)
        hashes = {path: sha256_bytes(self.reader.files.read(path)) for path in {each.path for each in example.pictures}}
        motion = _plain([*example.gripper_events, *example.arm_paths])
        return digest(
            [hashes[each.path] for each in example.pictures],
            _plain([replace(each, path="") for each in example.pictures]),
            example.conversations,
            *([motion] if motion else []),
        )

    def import_into(self, labels: EpisodeLabels) -> None:
        example = self.reader.read(labels.episode)
        contents = self.reader.encoded_pictures(labels.episode, example.pictures)
        for labelled, content in zip(example.pictures, contents, strict=True):
            image = decode_picture(content, labelled.path, labelled.declared_size)
            keyframe = Keyframe(labelled.frame_index, labelled.timestamp_s, labelled.reason, labelled.instruction)
            encoded = content if is_plain_rgb(content) else None
            camera, path, geometry, licence = labelled.camera, labelled.path, labelled.geometry, labelled.licence
            frame = make_frame(labels, camera, keyframe, image, path, geometry, encoded=encoded, licence=licence)
            labels.frames.append(frame)
            _import_labels(labelled, frame, labels)
        labels.gripper_events, labels.arm_paths = list(example.gripper_events), list(example.arm_paths)
        frame_ids = tuple(frame.frame_id for frame in labels.frames)
        labels.conversations = [
            ConversationTurn(frame_ids, conversation, turn, question, answer)
            for conversation, turns in enumerate(example.conversations)
            for turn, (question, answer) in enumerate(turns)
        ]


def _present_images(reader: LabelledReader, episode: str) -> Sequence[LabelledPicture]:
    images = reader.read(episode).pictures
    if absent := [each.path for each in images if not reader.files.exists(each.path)]:
        raise Unreadable(f"listed but absent: {absent[0]} is missing")
    return images


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray):
        return [value.shape, sha256_bytes(value.tobytes())]
    if is_dataclass(value):
        values = [(each, getattr(value, each.name)) for each in fields(value)]
        first = _FIRST_FIELDS.get(type(value), len(values))
        later = [(each.name, held) for each, held in values[first:] if _is_set(held, each.default)]
        return _plain([*(held for _, held in values[:first]), *later])
    if isinstance(value, Mapping):
        return _plain(sorted(value.items()))
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return value.item() if isinstance(value, np.generic) else value


def _is_set(value: object, default: object) -> bool:
    return isinstance(value, np.ndarray) or (bool(value) and value != default)


def _import_labels(labelled: LabelledPicture, frame: Frame, labels: EpisodeLabels) -> None:
    # Ids come from the content, so that a corrected annotation file gives new ones.
    ids = [digest(frame.frame_id, n, _plain(label)) for n, label in enumerate(labelled.labels)]
    # A key that two labels share could mean either.
    uses = Counter(label.key for label in labelled.labels)
    id_of_key = {label.key: ids[n] for n, label in enumerate(labelled.labels) if label.key and uses[label.key] == 1}
    objects = [
        _scene_object(label, object_id, id_of_key.get(label.parent_key or ""), frame)
        for label, object_id in zip(labelled.labels, ids, strict=True)
    ]
    objects = _without_repeats(objects)
    kept_ids = {each.object_id for each in objects if each.kept}
    labels.objects += objects
    labels.coverage += _coverage(labelled, objects, frame)
    # One that has lost a target would claim the wrong set, or that it matches nothing.
    labels.expressions += [
        Expression(frame.frame_id, text, tuple(id_of_key[key] for key in keys))
        for text, keys in _agreed_expressions(labelled.expressions)
        if all(id_of_key.get(key) in kept_ids for key in keys)
    ]
    for hand, held in labelled.contacts:
        if {id_of_key.get(hand), id_of_key.get(held)} <= kept_ids:
            region = _region(labelled.contact_regions.get((hand, held)), frame)
            labels.contacts.append(Contact(frame.frame_id, id_of_key[hand], id_of_key[held], region))
    # Rejected objects keep theirs, or a task with two destinations would seem to have one.
    for label, object_id in zip(labelled.labels, ids, strict=True):
        if label.role:
            labels.roles.append(Role(frame.frame_id, object_id, label.role, _region(label.rest, frame)))
        if label.track:
            labels.tracks.append(Track(frame.frame_id, object_id, label.track))


def _encoded(mask: masks.Mask | Rle | None) -> Rle | None:
    return mask if mask is None or isinstance(mask, Rle) else masks.encode(mask.astype(bool))


def _region(mask: masks.Mask | Rle | None, frame: Frame) -> Rle | None:
    region = _encoded(mask)
    return region if region and tuple(region.size) == (frame.height, frame.width) and masks.area_px(region) else None


def _without_repeats(objects: Sequence[SceneObject]) -> list[SceneObject]:
    """An annotation that was saved twice would be counted twice."""
    seen, marked = set(), []
    for each in objects:
        identity = (each.label, each.kind, each.parent_id, each.box, each.mask, each.point, each.kept)
        marked.append(replace(each, kept=False, drop_reason="duplicate") if each.kept and identity in seen else each)
        seen.add(identity)
    return marked


def _agreed_expressions(expressions: Sequence[tuple[str, Sequence[str]]]) -> list[tuple[str, Sequence[str]]]:
    """Each text once. One that was given to different objects, as "left man" sometimes is, has no right answer."""
    by_text: dict[str, list[tuple[str, Sequence[str]]]] = {}
    for text, keys in expressions:
        by_text.setdefault(" ".join(text.casefold().split()), []).append((text.strip(), list(dict.fromkeys(keys))))
    return [same[0] for text, same in by_text.items() if text and len({frozenset(keys) for _, keys in same}) == 1]


def _coverage(labelled: LabelledPicture, objects: Sequence[SceneObject], frame: Frame) -> list[Coverage]:
    """A crowd region or a skipped annotation leaves its name unknown; a nameless skipped one leaves every name so."""
    doubtful = {each.label for each in objects if not each.kept}
    present = {each.label for each in objects}
    if None in doubtful:
        return []
    certain, presumed = (sorted(set(listed) - doubtful) for listed in (labelled.complete, labelled.presumed))
    found, absent = (tuple(name for name in certain if (name in present) == wanted) for wanted in (True, False))
    rows = [
        Coverage(frame.frame_id, found, "complete", 1.0, "dataset"),
        Coverage(frame.frame_id, absent, "absent", 1.0, "dataset"),
        Coverage(frame.frame_id, tuple(presumed), "presumed", 1.0, "dataset"),
    ]
    return [row for row in rows if row.names]


def _scene_object(label: Label, object_id: str, parent_id: str | None, frame: Frame) -> SceneObject:
    mask = _encoded(label.mask)
    wrong_size = mask is not None and tuple(mask.size) != (frame.height, frame.width)
    hidden = mask is not None and not wrong_size and not masks.area_px(mask)
    mask = None if wrong_size or hidden else mask
    given = label.box or (masks.bounding_box(mask) if mask else None) or (label.point and (*label.point, *label.point))
    usable = bool(given) and all(math.isfinite(value) for value in given or ())
    box: Box = clip(given, frame.size) if given and usable else (0.0, 0.0, 0.0, 0.0)
    point = _point_inside(label.point, frame)
    if label.point and not (label.box or mask):
        misplaced = point is None
    else:
        usable = usable and given is not None and area(given) > 0
        misplaced = usable and given is not None and area(box) < MIN_SHARE_INSIDE * area(given)
    faults = {
        "unusable_annotation": label.unusable is not None or not (usable or hidden or wrong_size),
        "mask_of_another_size": wrong_size,
        "not_visible": hidden and not label.box,
        "outside_picture": misplaced,
        "crowd_or_ignore": label.kind == "ignore",
    }
    drop_reason = next((reason for reason, found in faults.items() if found), None)
    return SceneObject(
        object_id=object_id,
        frame_id=frame.frame_id,
        label=label.name,
        box=box,
        mask=mask,
        score=1.0,
        kept=drop_reason is None,
        drop_reason=drop_reason,
        origin="dataset",
        kind=label.kind,
        parent_id=parent_id,
        attributes=tuple(label.attributes),
        other_names=tuple(label.other_names),
        point=point,
        note=label.unusable,
    )


def _point_inside(point: Point | None, frame: Frame) -> Point | None:
    if point is None or not all(map(math.isfinite, point)):
        return None
    x, y = clip((*point, *point), frame.size)[:2]
    return (x, y) if math.dist((x, y), point) <= MAX_POINT_OUTSIDE_PX else None


def _shared_instruction(images: Mapping[str, LabelledPicture]) -> str:
    instructions = {each.instruction for each in images.values()}
    return instructions.pop() if len(instructions) == 1 else ""


class WithoutLabels(RecordingReader):
    """A labelled set's images alone, for the annotators."""

    reads_image_files = True

    def __init__(self, labelled: LabelledReader) -> None:
        super().__init__(labelled.files, labelled.settings)
        self._labelled = labelled
        self.format, self.notes = labelled.format, ["Its labels are ignored: the annotators label its images."]

    @classmethod
    def recognises(cls, files: DatasetFiles, settings: object) -> bool:
        return False

    def episodes(self) -> list[str]:
        return self._labelled.episodes()

    def is_present(self, episode: str) -> bool:
        return self._labelled.is_present(episode)

    def signature(self, episode: str) -> str:
        return self._labelled.signature(episode)

    def fingerprint(self, episode: str) -> str:
        by_camera = self._by_camera(episode)
        images = [
            (camera, sha256_bytes(self.files.read(each.path)), each.declared_size, _plain(each.geometry))
            for camera, each in by_camera.items()
        ]
        return digest(images, *filter(None, [_shared_instruction(by_camera)]))

    def read(self, episode: str) -> RawEpisode:
        by_camera = self._by_camera(episode)
        return RawEpisode(np.zeros(1), 1.0, list(by_camera), instructions=_shared_instruction(by_camera))

    def picture_path(self, episode: str, camera: str, frame_index: int) -> str:
        return self._by_camera(episode)[camera].path

    def pictures(self, episode: str, camera: str, frame_indices: Sequence[int]) -> Images:
        labelled = self._by_camera(episode)[camera]
        (content,) = self._labelled.encoded_pictures(episode, [labelled])
        return {0: decode_picture(content, labelled.path, labelled.declared_size)}

    def geometry(self, episode: str, camera: str, frame_index: int) -> CameraGeometry:
        return self._by_camera(episode)[camera].geometry

    def licence(self, episode: str, camera: str) -> str | None:
        return self._by_camera(episode)[camera].licence

    def _by_camera(self, episode: str) -> dict[str, LabelledPicture]:
        images = _present_images(self._labelled, episode)
        several_instants = len({each.frame_index for each in images}) > 1
        return {each.camera + f"/{each.frame_index}" * several_instants: each for each in images}
