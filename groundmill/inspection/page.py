"""The page that `inspect --report` writes."""

import io
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from ruamel.yaml import YAML

from groundmill.annotators.keyframes.gripper_events import gripper_events, working_grippers
from groundmill.errors import Unreadable
from groundmill.imaging.drawing import draw_labels
from groundmill.inspection.gripper_survey import reading_of
from groundmill.records.labels import EpisodeLabels, GripperEvent
from groundmill.records.recording import Gripper, Recording
from groundmill.sources import Source
from groundmill.sources.base import Assumption
from groundmill.sources.labelled.source import LabelledSource
from groundmill.sources.recordings.channels import Curve, scaled
from groundmill.sources.recordings.source import RecordingSource
from groundmill.util.html import data_url, write_page

Described = Mapping[str, Any]  # an episode, as `inspect --json` gives it

MAX_EPISODES_SHOWN = 12
MAX_EVENTS_SHOWN = 24  # of one episode
MAX_LABELLED_FRAMES = 4  # of one example
MAX_PROBLEMS_LISTED = 100
IMAGE_SIDE_PX = 320
MAX_CURVE_POINTS = 1000


@dataclass(frozen=True)
class Shot:
    camera: str
    url: str = ""
    note: str = ""  # its depth, or why it has no image
    width_px: int = IMAGE_SIDE_PX


@dataclass(frozen=True)
class Moment:
    frame_index: int
    kind: str  # a keyframe's reason
    caption: str
    shots: Sequence[Shot]


@dataclass(frozen=True)
class Chart:
    """Curves are SVG points from 0 to 100 along each axis, with open at the top."""

    arm: str
    caption: str
    points: str
    events: Sequence[GripperEvent]
    partner: str = ""
    partner_points: str = ""


@dataclass(frozen=True)
class EpisodeSection:
    described: Described
    moments: Sequence[Moment] = ()
    charts: Sequence[Chart] = ()
    notes: Sequence[str] = field(default_factory=list)


def write_inspection(
    path: Path,
    source: Source,
    assumptions: Sequence[Assumption],
    warnings: Sequence[Assumption],
    episodes: Sequence[Described],
    unreadable: Sequence[Mapping[str, str]],
    odd_episodes: Sequence[str] = (),
) -> None:
    problems = _problems(episodes, unreadable)
    first = [*odd_episodes, *(each["episode"] for each in episodes if each.get("notes"))][: MAX_EPISODES_SHOWN // 2]
    write_page(
        path,
        "inspection/page.html.jinja",
        title=f"Dataset {source.reader.settings.name}",
        source=source,
        assumptions=[*_general_assumptions(source, episodes), *assumptions],
        warnings=warnings,
        draft=_as_yaml(getattr(source.reader, "drafted_settings", {})),
        readable=len(episodes),
        unreadable=len(unreadable),
        problems=problems[:MAX_PROBLEMS_LISTED],
        more_problems=max(0, len(problems) - MAX_PROBLEMS_LISTED),
        sections=[_section(source, each) for each in _chosen(episodes, first)],
    )


def _as_yaml(settings: Mapping[str, object]) -> str:
    YAML().dump(dict(settings), text := io.StringIO())
    return text.getvalue() if settings else ""


def _problems(episodes: Sequence[Described], unreadable: Sequence[Mapping[str, str]]) -> list[tuple[str, list[str]]]:
    """Remarks that differ only in their numbers are one kind: the first of each kind, and all of its episodes."""
    remarks = [(each["episode"], f"Cannot be read: {each['reason']}") for each in unreadable]
    for each in episodes:
        missing = [f"Camera {camera} is missing." for camera in each.get("missing_cameras", ())]
        remarks += [(each["episode"], note) for note in (*missing, *each.get("notes", ()))]
    kinds: dict[str, tuple[str, list[str]]] = {}
    for episode, remark in remarks:
        kind = remark if remark.startswith("Camera") else re.sub(r"\d+", "", remark)
        kinds.setdefault(kind, (remark, []))[1].append(episode)
    return list(kinds.values())


def _chosen(episodes: Sequence[Described], first: Sequence[str]) -> list[Described]:
    """Those that need a look, and others from all over the dataset."""
    others = [each["episode"] for each in episodes if each["episode"] not in first]
    count = min(len(others), MAX_EPISODES_SHOWN - len(first))
    shown = {*first, *(others[round(at)] for at in np.linspace(0, len(others) - 1, count))}
    return [each for each in episodes if each["episode"] in shown]


def _general_assumptions(source: Source, episodes: Sequence[Described]) -> Iterator[Assumption]:
    own = source.reader.settings
    yield Assumption("Format", source.format, "set by you" if own.format else "detected from its files", "format: NAME")
    if isinstance(source, LabelledSource):
        return
    if preset := source.preset:
        basis = "set by you" if own.preset else "its name or robot type"
        untested = "" if preset.met_real_data else "; not tested on real data"
        yield Assumption("Preset", preset.name, basis + untested, "preset: none")
    if rates := sorted({round(each["fps"], 1) for each in episodes}):
        reading = " to ".join(f"{rate:g}" for rate in dict.fromkeys([rates[0], rates[-1]])) + " a second"
        basis = "assumed, as its files do not say" if source.is_fps_guessed else "its files or its preset"
        yield Assumption("Frame rate", reading, "set by you" if own.fps else basis, "fps: NUMBER")
    if silent := sum(not each["instruction"] for each in episodes):
        reading = f"none in {silent:,} of {len(episodes):,} episodes"
        yield Assumption("Instruction", reading, "none was found", "instruction: TEXT")
    for guess in source.guesses:
        if guess.about == "finger_position":
            basis = "nothing says where on the arm they are"
            yield Assumption("Poses", "may be those of the wrist", basis, "wrist_to_fingers_m: [0, 0, 0]")
        elif guess.about == "depth_unit":
            reading = "millimetres if it is whole numbers, or else metres"
            override = f"layout.cameras.{guess.camera}.depth_unit_m: 0.001"
            yield Assumption(f"Depth of {guess.camera}", reading, "its files do not say", override)


def _section(source: Source, described: Described) -> EpisodeSection:
    try:
        if isinstance(source, LabelledSource):
            return _labelled_section(source, described)
        return _recording_section(source, described)
    except Unreadable as error:
        return EpisodeSection(described, notes=[str(error)])


def _labelled_section(source: LabelledSource, described: Described) -> EpisodeSection:
    source.import_into(labels := EpisodeLabels("", described["episode"]))
    moments = []
    for frame in labels.frames[:MAX_LABELLED_FRAMES]:
        drawn = draw_labels(frame.decode_image(), [each for each in labels.objects if each.frame_id == frame.frame_id])
        moments.append(Moment(frame.frame_index, "labels", "", [Shot(frame.camera, data_url(drawn))]))
    return EpisodeSection(described, moments)


def _recording_section(source: RecordingSource, described: Described) -> EpisodeSection:
    episode = described["episode"]
    recording = source.read(episode)
    events, partners = gripper_events(recording), source.gripper_partners(episode)
    notes = [f"Camera {camera}: {why}" for camera, why in recording.missing_cameras.items()] + list(recording.notes)
    if len(events) > MAX_EVENTS_SHOWN:
        notes.append(f"Only the first {MAX_EVENTS_SHOWN} of its {len(events):,} grasps and releases have images here.")
    moments = [(each.frame_index, str(each.kind), each.arm) for each in events[:MAX_EVENTS_SHOWN]]
    others = [each for each in described["keyframes"] if not events or each["reason"] in ("start", "end")]
    moments = sorted(moments + [(each["frame_index"], each["reason"], "") for each in others[:MAX_EVENTS_SHOWN]])
    shots = [_shots(source, episode, camera, sorted({index for index, *_ in moments})) for camera in recording.cameras]
    names_arm = len(recording.gripper_signals) > 1
    return EpisodeSection(
        described,
        [Moment(index, kind, arm * names_arm, [each[index] for each in shots]) for index, kind, arm in moments],
        [_chart(each, recording, events, partners.get(each)) for each in recording.gripper_signals],
        notes,
    )


def _shots(source: RecordingSource, episode: str, camera: str, indices: Sequence[int]) -> dict[int, Shot]:
    try:
        images = source.pictures(episode, camera, indices)
    except Unreadable as error:
        images = dict.fromkeys(indices, error)
    shots = {}
    for index, image in images.items():
        if isinstance(image, Image.Image):
            (small := image.copy()).thumbnail((IMAGE_SIDE_PX, IMAGE_SIDE_PX))
            shots[index] = Shot(camera, data_url(small), _depth_range(source, episode, camera, index), image.width)
        else:
            shots[index] = Shot(camera, note=str(image))
    return shots


def _depth_range(source: RecordingSource, episode: str, camera: str, index: int) -> str:
    """A wrong unit shows as a table that is a kilometre away."""
    depth_m = source.geometry(episode, camera, index).depth_m
    if depth_m is None or not (known := depth_m[np.isfinite(depth_m) & (depth_m > 0)]).size:
        return ""
    near_m, far_m = np.percentile(known, [5, 95])
    return f"depth {near_m:.3g} to {far_m:.3g} m"


def _chart(
    gripper: Gripper, recording: Recording, events: Sequence[GripperEvent], partner: tuple[str, Curve] | None
) -> Chart:
    signal, own = recording.gripper_signals[gripper], [each for each in events if each.arm == gripper.arm]
    low, high = f"{signal.min():.4g}", f"{signal.max():.4g}"
    extent = f"at {low}" if low == high else f"from {low} to {high}"
    if gripper not in working_grippers(recording):  # drawn to its own range, its noise would look like grasps
        return Chart(gripper.arm, f"idle, {extent}", "", own)
    caption, sign = f"{reading_of(gripper)}; {extent}", 1 if gripper.high_means_open else -1
    label, curve = partner or ("", None)
    return Chart(
        gripper.arm, caption, _points(sign * signal), own, label, "" if curve is None else _points(sign * curve)
    )


def _points(openness: Curve) -> str:
    frames = np.unique(np.linspace(0, len(openness) - 1, MAX_CURVE_POINTS).round().astype(int))
    heights = 92 - 84 * scaled(openness)[frames]
    return " ".join(f"{100 * x / frames[-1]:.2f},{y:.1f}" for x, y in zip(frames, heights, strict=True))
