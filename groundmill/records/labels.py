"""The typed records that pass between stages.

The lake and releases store them column for column, so a new field needs a default, and no field is ever renamed.
All boxes are pixel corners in their frame.
"""

import io
from dataclasses import dataclass, field
from typing import Any, Literal

from PIL import Image

from groundmill.records.geometry import Box, Point, Size
from groundmill.records.review import REJECTED

KeyframeReason = Literal["start", "middle", "end", "grasp", "release", "motion"]
# A `thing`, as COCO has it, is a whole object that can be counted.
ObjectKind = Literal["thing", "part", "hand", "robot", "ignore"]
Origin = Literal["model", "dataset", "review"]


@dataclass(frozen=True, slots=True)
class Rle:
    """A mask in COCO's compressed run-length encoding."""

    size: tuple[int, int]  # height, width
    counts: str


@dataclass(frozen=True, slots=True)
class GripperEvent:
    arm: str
    kind: Literal["grasp", "release"]
    frame_index: int
    timestamp_s: float


@dataclass(frozen=True, slots=True)
class Keyframe:
    """An instant chosen from an episode. Every camera is read at the same instants."""

    frame_index: int
    timestamp_s: float
    reason: KeyframeReason
    instruction: str


@dataclass(frozen=True, slots=True)
class Frame:
    """One camera's image at a keyframe."""

    frame_id: str
    camera: str
    frame_index: int
    timestamp_s: float
    reason: str
    instruction: str
    width: int
    height: int
    source_path: str  # relative to the dataset, so that the dataset can move
    image: bytes  # encoded; empty where only the labels were asked for
    depth_png_mm: bytes | None = None
    intrinsics: tuple[float, ...] | None = None  # 3 x 3, row by row
    world_to_camera: tuple[float, ...] | None = None  # 4 x 4, row by row, OpenCV axes, metres
    camera_moves: bool = False
    licence: str | None = None  # where the dataset gives this image one of its own

    @property
    def size(self) -> Size:
        return self.width, self.height

    def decode_image(self) -> Image.Image:
        return Image.open(io.BytesIO(self.image)).convert("RGB")


@dataclass(frozen=True, slots=True)
class DroppedFrame:
    """A keyframe of one camera that no model will see."""

    camera: str
    frame_index: int
    reason: Literal["blank", "near_identical", "unreadable"]
    detail: str


@dataclass(frozen=True, slots=True)
class Term:
    """An entry in the vocabulary of one episode and camera."""

    camera: str
    name: str
    appearance: str
    # "list": the dataset's `vocabulary` setting. "probe": looked for only so that it can be said to be absent.
    source: Literal["instruction", "vlm", "list", "probe"]

    @property
    def is_expected(self) -> bool:
        """Whether something says that it is there. A listed name says only what to look for."""
        return self.source in ("instruction", "vlm")


@dataclass(frozen=True, slots=True)
class Search:
    """That the detector looked at a frame. A tracker carries its objects to the frames between."""

    frame_id: str
    backend: str
    names: tuple[str, ...]  # of those that it looked for, the ones that could be said to be absent


@dataclass(frozen=True, slots=True)
class NameScore:
    name: str
    score: float


@dataclass(frozen=True, slots=True)
class Detection:
    object_id: str
    frame_id: str
    box: Box
    name: str | None  # None for a nameless proposal
    score: float
    # The same detector's box of that name in the mirrored image, where it was asked. Both are 0 if it found none.
    mirror_score: float | None = None
    mirror_iou: float | None = None
    names: tuple[NameScore, ...] = ()  # an open detector's best names for it
    second_score: float | None = None  # where a closed-set detector drew and named the box, that one's score


@dataclass(frozen=True, slots=True)
class Segment:
    """An object in one frame. Where the detector boxed it there, it has that detection's id."""

    object_id: str
    box: Box  # the mask's own box; the detector's where the mask is empty
    mask: Rle | None
    score: float  # the segmenter's estimate of the mask's IoU
    median_rgb: tuple[int, int, int] | None = None
    # The rest is a tracker's. A hidden object has no mask, and the box that its track started from.
    frame_id: str | None = None
    track_id: str | None = None
    sighting: Literal["detected", "unchanged", "followed", "hidden"] = "detected"
    likeness: float = 1.0  # of its colours to those of the sighting that it was followed from


@dataclass(frozen=True, slots=True)
class Concept:
    """A named region from the recognition branch. It can rename a detection, but never becomes an object."""

    frame_id: str
    box: Box
    name: str
    score: float
    ranked_by: str | None = None  # the backend, where the scores for this very box are shares of one


@dataclass(frozen=True, slots=True)
class Verdict:
    """The verifier's answer to "is this box a `name`?"."""

    object_id: str
    name: str
    confidence: float | None  # the probability of yes; None means unverified
    reply: str
    is_trusted: bool = False  # it chooses among names, and its "no" is final


@dataclass(frozen=True, slots=True)
class Looks:
    """What was measured from an object's own pixels."""

    object_id: str
    colour: str | None = None  # only where anyone would call it that
    possible_colours: tuple[str, ...] = ()  # all that someone might call it; none: they could not be measured
    centre_m: tuple[float, float, float] | None = None  # of its visible side, in the camera's axes


@dataclass(frozen=True, slots=True)
class Link:
    """Two segments of an episode that seem to show one object; or, as twins in one frame, two objects of a kind."""

    object_id: str
    other_id: str
    basis: Literal["place", "carried", "looks", "geometry", "twin"]
    score: float


@dataclass(frozen=True, slots=True)
class Movement:
    """What one camera saw of one grasp: the segment that was carried off, or the reason that none is known."""

    camera: str
    arm: str
    grasp_index: int
    release_index: int | None
    reason: str | None = None
    object_id: str | None = None  # in a keyframe before the grasp
    confidence: float = 0.0
    rest: Rle | None = None  # the pixels of that keyframe which it covers in the end
    support_ids: tuple[str, ...] = ()  # segments that it came to rest in or on, smallest first
    looks: tuple[Looks, ...] = ()  # of it and of those, to hold against the instruction's colour words


@dataclass(frozen=True, slots=True)
class RobotRegion:
    """A segment that moves as the robot does."""

    object_id: str
    held_id: str | None = None  # the segment that it is holding


@dataclass(frozen=True, slots=True)
class SceneObject:
    """A labelled region. Rejected ones stay, because a question must count them as possible rivals."""

    object_id: str
    frame_id: str
    label: str | None
    box: Box
    mask: Rle | None
    score: float
    kept: bool
    drop_reason: str | None = None
    origin: Origin = "model"
    kind: ObjectKind = "thing"
    parent_id: str | None = None  # the object that this is a part or a second sighting of
    attributes: tuple[str, ...] = ()
    other_names: tuple[str, ...] = ()  # what else a model took it for, however weakly
    point: Point | None = None  # where a dataset gives a point; with no outline, the box is that point too
    note: str | None = None  # why a reader could not use the annotation

    @property
    def is_set_aside(self) -> bool:
        """The user rejected or blocked it, and yet its label may be right."""
        return self.drop_reason == REJECTED or (self.drop_reason == "blocked" and self.origin != "model")


@dataclass(frozen=True, slots=True)
class Coverage:
    """For each of `names`, all instances in the frame are labelled, or there is none. No row means unknown.

    `presumed`: a dataset labels some, and does not say that they are all.
    """

    frame_id: str
    names: tuple[str, ...]
    state: Literal["complete", "absent", "presumed"]
    confidence: float
    origin: Origin = "model"


@dataclass(frozen=True, slots=True)
class Expression:
    """A dataset's own description of some objects. With no object, it is known to match nothing."""

    frame_id: str
    text: str
    object_ids: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Contact:
    frame_id: str
    hand_id: str  # a hand, or the robot
    object_id: str
    region: Rle | None = None  # the object's pixels at the touch, where that is known in 3D


@dataclass(frozen=True, slots=True)
class Role:
    """An object's part in the task that its frame's instruction sets."""

    frame_id: str
    object_id: str
    role: Literal["moved", "destination"]  # a destination may be only a landmark: "next to the can"
    rest: Rle | None = None  # for the moved object, before it is moved: the pixels that it will cover in the end


@dataclass(frozen=True, slots=True)
class Track:
    """Objects of an episode that share a `track_id` are one physical object, across keyframes and cameras."""

    frame_id: str
    object_id: str
    track_id: str


@dataclass(frozen=True, slots=True)
class ConversationTurn:
    """A dataset's own question and answer."""

    frame_ids: tuple[str, ...]
    conversation: int
    turn: int
    question: str
    answer: str


@dataclass(frozen=True, slots=True)
class ArmPath:
    """An end effector's pose at every frame, in the frame of reference that the cameras' calibration uses."""

    arm: str
    timestamps_s: tuple[float, ...]
    poses: tuple[tuple[float, ...], ...]  # x, y, z in metres, then a quaternion xyzw


@dataclass(frozen=True, slots=True)
class ImagePath:
    """Where a gripper or a carried object goes in a frame's image, until the next grasp or release."""

    frame_id: str
    arm: str  # blank for a robot with one arm
    until: Literal["grasp", "release", "end"]
    points: tuple[Point, ...]


@dataclass(frozen=True, slots=True)
class Surface:
    """The part of a supporting surface that is seen to be bare."""

    frame_id: str
    name: str  # as a person would say it: "table"
    bare: Rle


@dataclass(frozen=True, slots=True)
class Guess:
    """Something that a dataset's files, preset and settings leave unsaid. No question may rest on it unconfirmed."""

    about: Literal["finger_position", "polarity", "frame_rate", "colour_order", "depth_unit"]
    camera: str = ""  # blank: all of them


@dataclass(frozen=True, slots=True)
class Grasp:
    """A stretch of an episode in which a gripper is closed, and what it was seen to carry."""

    arm: str
    start_s: float
    end_s: float | None  # None: it never lets go
    track_ids: tuple[str, ...]  # none if unknown; several where cameras' tracks of it are not joined


@dataclass(frozen=True, slots=True)
class GripperSpan:
    """A stretch in which the robot's only gripper has finished opening, or closing."""

    is_open: bool
    start_s: float
    end_s: float
    is_shut: bool | None = None  # closed as far as it can go, and not only as far as it goes in this episode


@dataclass(frozen=True, slots=True)
class Augmentation:
    """How a release made a frame from one in the lake."""

    source_frame_id: str
    source_phash: bytes  # a crop's own would not show that it is from a benchmark's image
    window_px: tuple[int, int, int, int]  # the box that was cut out
    is_mirrored: bool  # afterwards


@dataclass(frozen=True, slots=True)
class Scene:
    """Simultaneous frames, or one camera's at two instants, and all that is known about them.

    Question templates see nothing else.
    """

    scene_id: str
    dataset: str
    episode: str
    frames: tuple[Frame, ...]
    objects: tuple[SceneObject, ...]
    coverage: tuple[Coverage, ...]
    expressions: tuple[Expression, ...] = ()
    contacts: tuple[Contact, ...] = ()
    conversations: tuple[ConversationTurn, ...] = ()
    roles: tuple[Role, ...] = ()
    tracks: tuple[Track, ...] = ()
    paths: tuple[ImagePath, ...] = ()  # the grippers'
    vocabulary: tuple[str, ...] = ()  # names that the instruction or a VLM gave for the episode, found or not
    # A release fills in the rest.
    looks: tuple[Looks, ...] = ()
    surfaces: tuple[Surface, ...] = ()
    task: str = ""  # the episode's first instruction
    fingerprint: str = ""  # the episode's
    phashes: tuple[bytes, ...] = ()  # each frame's perceptual hash
    domain: str = ""
    licences: tuple[str, ...] = ()  # the dataset's and the images'
    # These come from the lake, as the first fields do.
    carried_paths: tuple[ImagePath, ...] = ()  # of the centre of the object in the gripper
    guesses: tuple[Guess, ...] = ()
    grasps: tuple[Grasp, ...] = ()  # all the episode's
    gripper_spans: tuple[GripperSpan, ...] = ()  # likewise
    arm_ids: tuple[str, ...] = ()  # the objects that are surely the robot's arm
    augmentation: Augmentation | None = None  # where its one frame is a copy. Its objects keep their ids.

    @property
    def spans_time(self) -> bool:
        """Then it has two frames, the earlier first, and other scenes may hold them too."""
        return len({frame.frame_index for frame in self.frames}) > 1


# Where an episode has this stage, its rows of these tables stand in for those that were imported.
CORRECTIONS_STAGE = "corrections"
CORRECTED_TABLES = ("objects", "coverage", "expressions", "contacts", "roles", "tracks")


@dataclass(slots=True)
class EpisodeLabels:
    """An episode's rows, one field for each lake table. Each stage reads earlier fields and fills its own."""

    dataset: str
    episode: str
    frames: list[Frame] = field(default_factory=list)
    dropped_frames: list[DroppedFrame] = field(default_factory=list)
    gripper_events: list[GripperEvent] = field(default_factory=list)
    arm_paths: list[ArmPath] = field(default_factory=list)
    vocabulary: list[Term] = field(default_factory=list)
    searches: list[Search] = field(default_factory=list)
    detections: list[Detection] = field(default_factory=list)
    segments: list[Segment] = field(default_factory=list)
    concepts: list[Concept] = field(default_factory=list)
    verdicts: list[Verdict] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)
    movements: list[Movement] = field(default_factory=list)
    robot_regions: list[RobotRegion] = field(default_factory=list)
    carried_paths: list[ImagePath] = field(default_factory=list)
    objects: list[SceneObject] = field(default_factory=list)
    coverage: list[Coverage] = field(default_factory=list)
    expressions: list[Expression] = field(default_factory=list)
    contacts: list[Contact] = field(default_factory=list)
    conversations: list[ConversationTurn] = field(default_factory=list)
    roles: list[Role] = field(default_factory=list)
    tracks: list[Track] = field(default_factory=list)
    image_paths: list[ImagePath] = field(default_factory=list)  # the carried paths that fit the instruction
    # These are no tables.
    guesses: tuple[Guess, ...] = ()  # from the plan
    gripper_spans: tuple[GripperSpan, ...] = ()  # likewise
    pending_keys: dict[str, str] = field(default_factory=dict)  # by the stages that are still to run
    models: tuple[str, ...] = ()  # of the stages that have run, each as name@revision
    prepared: Any = None  # what the next stage's `prepare` returned, if that ran ahead of it

    def terms(self, camera: str) -> list[Term]:
        return [term for term in self.vocabulary if term.camera == camera]

    def frames_by_camera(self) -> dict[str, list[Frame]]:
        cameras = dict.fromkeys(frame.camera for frame in self.frames)
        return {camera: [frame for frame in self.frames if frame.camera == camera] for camera in cameras}

    def detections_in(self, frame: Frame) -> list[Detection]:
        return [detection for detection in self.detections if detection.frame_id == frame.frame_id]

    def segmented(self, frame: Frame) -> list[tuple[Detection | None, Segment]]:
        """The detector's boxes, best first, and then what a tracker carried into the frame."""
        segments = {segment.object_id: segment for segment in self.segments}
        detected = [(detection, segments[detection.object_id]) for detection in self.detections_in(frame)]
        followed = (each for each in self.segments if each.frame_id == frame.frame_id and each.sighting != "detected")
        return [*detected, *((None, each) for each in followed)]

    def concepts_in(self, frame: Frame) -> list[Concept]:
        return [concept for concept in self.concepts if concept.frame_id == frame.frame_id]
