"""An episode as a Rerun recording: its cameras, tracks, grippers and questions on one timeline."""

import colorsys
import io
import math
import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from groundmill.annotators.keyframes.gripper_events import working_grippers
from groundmill.errors import BadInput, Unreadable
from groundmill.imaging.drawing import COLOURS
from groundmill.lake.commits import Lake
from groundmill.lake.labels import StageCache
from groundmill.lake.tables import PlannedEpisode
from groundmill.records.geometry import Point, centre
from groundmill.records.labels import EpisodeLabels, Frame, SceneObject
from groundmill.records.recording import Recording
from groundmill.records.turns import Turn
from groundmill.release.marks import answer_in_full, marks_of
from groundmill.settings.workspace import Workspace
from groundmill.sources import open_source
from groundmill.sources.recordings.channels import scaled
from groundmill.sources.recordings.source import RecordingSource
from groundmill.util.atomic import atomic_file
from groundmill.util.hashing import answer_id_of, uniform
from groundmill.util.progress import log, with_progress
from groundmill.viewing.words import in_brief, name_of

TIMELINE = "time"
MAX_VIDEO_FRAMES = 600  # of each camera, evenly spaced
VIDEO_SIDE_PX = 640
FRAMES_PER_READ = 64
_TABLES = ("frames", "gripper_events", "objects", "tracks")


def import_rerun() -> Any:
    # Rerun's analytics has no variable of its own, but is off wherever this one is set.
    os.environ["CI"] = "true"
    os.environ.pop("FORCE_RERUN_ANALYTICS", None)
    os.environ["TELEMETRY_ENABLED"] = "false"
    try:
        import rerun
        import rerun.blueprint
    except ImportError as error:
        raise BadInput("An episode is shown in Rerun. In the checkout, run: pip install '.[rerun]'") from error
    return rerun


def write_episode(
    path: Path, workspace: Workspace, lake: Lake, planned: PlannedEpisode, turns: Sequence[Turn]
) -> dict[str, Any]:
    """Returns what it wrote. It starts no viewer and no server."""
    rr = import_rerun()
    (labels,) = StageCache(lake, [planned]).read([planned], _TABLES, images=True)
    if not labels.frames:
        raise BadInput(f"The lake has no frame of {planned.dataset}/{planned.episode}. `groundmill status` says why.")
    source, recording = _recorded(workspace, planned)
    cameras = list(labels.frames_by_camera())
    grippers = working_grippers(recording) if recording else {}
    with atomic_file(path) as draft:
        writer = _Writer(rr, rr.RecordingStream("groundmill"), labels)
        writer.stream.save(draft, writer.blueprint(cameras, has_video=bool(source), has_grippers=bool(grippers)))
        try:
            writer.stream.send_recording_name(f"{planned.dataset}/{planned.episode}")
            for camera, frames in labels.frames_by_camera().items():
                writer.keyframes(camera, frames)
            questions = writer.questions(turns)
            writer.events()
            video_frames = 0
            if source and recording:
                writer.grippers(recording)
                video_frames = sum(writer.video(source, recording, camera) for camera in cameras)
            writer.stream.flush()
        finally:
            writer.stream.disconnect()
    return {
        **{"dataset": planned.dataset, "episode": planned.episode, "cameras": cameras, "keyframes": len(labels.frames)},
        **{"video_frames": video_frames, "tracks": len(writer.track_names), "questions": questions},
        "grippers": [gripper.arm for gripper in grippers],
    }


def _recorded(workspace: Workspace, planned: PlannedEpisode) -> tuple[RecordingSource | None, Recording | None]:
    """The lake has only keyframes. The frames between them, and the grippers' signals, are in the dataset."""
    try:
        if not (settings := next((each for each in workspace.datasets if each.name == planned.dataset), None)):
            raise Unreadable("it is no longer listed")
        if not isinstance(source := open_source(settings), RecordingSource):
            return None, None
        if source.fingerprint(planned.episode) != planned.fingerprint:
            raise Unreadable("the episode has changed since it was annotated")
        return source, source.read(planned.episode)
    except (BadInput, Unreadable, OSError) as error:
        log(f"The recording has only keyframes, since the dataset cannot be used: {error}")
        return None, None


def _jpeg(image: Image.Image) -> bytes:
    image.save(encoded := io.BytesIO(), "jpeg", quality=88)
    return encoded.getvalue()


def _rgb(colour: str) -> tuple[int, ...]:
    return tuple(bytes.fromhex(colour.removeprefix("#")))


class _Writer:
    def __init__(self, rr: Any, stream: Any, labels: EpisodeLabels) -> None:
        self._rr, self.stream, self._labels = rr, stream, labels
        self._track_of = {each.object_id: each.track_id for each in labels.tracks}
        self.track_names: dict[str, str] = {}  # by id: "cup 1"
        seen: Counter[str] = Counter()
        for each in (each for each in labels.objects if each.kept):
            if (track := self._track(each)) not in self.track_names:
                seen[name_of(each)] += 1
                self.track_names[track] = f"{name_of(each)} {seen[name_of(each)]}"

    def _track(self, each: SceneObject) -> str:
        return self._track_of.get(each.object_id, each.object_id)

    def _path(self, *parts: str) -> str:
        return self._rr.new_entity_path(list(parts))  # escaped, since a camera's name may have a slash

    def _log(self, at_s: float, path: Sequence[str], *content: Any) -> None:
        self.stream.set_time(TIMELINE, duration=at_s)
        self.stream.log(self._path(*path), *content, strict=True)

    def _boxes(self, boxes: Sequence[Any], **style: Any) -> Any:
        return self._rr.Boxes2D(array=np.reshape(boxes, (-1, 4)), array_format=self._rr.Box2DFormat.XYXY, **style)

    def blueprint(self, cameras: Sequence[str], *, has_video: bool, has_grippers: bool) -> Any:
        """Boxes are known only at keyframes, so they have a view of their own, where they never lag the video."""
        views = self._rr.blueprint
        hidden = views.EntityBehavior(visible=False)
        images = [
            views.Spatial2DView(
                origin=self._path(kind, camera),
                name=f"{camera}: {kind}",
                overrides={self._path(kind, camera, "dropped"): hidden} if kind == "keyframes" else None,
            )
            for camera in cameras
            for kind in ("video", "keyframes")[not has_video :]
        ]
        below = [views.TimeSeriesView(origin="/grippers", name="grippers: 1 is open")] * has_grippers
        below.append(views.TextLogView(origin="/log", name="questions and events"))
        layout = views.Vertical(
            views.Grid(*images), views.Horizontal(*below, column_shares=[1, 2][: len(below)]), row_shares=[2, 1]
        )
        return views.Blueprint(layout, views.TimePanel(timeline=TIMELINE), views.SelectionPanel(state="collapsed"))

    def keyframes(self, camera: str, frames: Sequence[Frame]) -> None:
        rr, trails = self._rr, defaultdict[str, list[Point]](list)
        for frame in frames:
            at_s, root = frame.timestamp_s, ("keyframes", camera)
            self._log(
                at_s, (*root, "image"), rr.EncodedImage(contents=_jpeg(frame.decode_image()), media_type="image/jpeg")
            )
            objects = [each for each in self._labels.objects if each.frame_id == frame.frame_id]
            by_track = defaultdict(list)
            for each in (each for each in objects if each.kept):
                by_track[self._track(each)].append(each)
            for track in trails.keys() - by_track:
                for part in ((), ("trail",)):
                    self._log(at_s, (*root, "tracks", self.track_names[track], *part), rr.Clear())
            for track, own in by_track.items():
                path, colour = (*root, "tracks", self.track_names[track]), _track_colour(track)
                boxes = self._boxes([each.box for each in own], labels=path[-1], colors=colour)
                self._log(
                    at_s, path, boxes, rr.AnyValues(object_id=[e.object_id for e in own], score=[e.score for e in own])
                )
                trails[track].append(centre(own[0].box))
                if len(trails[track]) > 1 and not frame.camera_moves:
                    self._log(at_s, (*path, "trail"), rr.LineStrips2D([trails[track]], colors=colour))
            dropped = [each for each in objects if not each.kept and each.drop_reason != "hidden"]
            captions = [f"{name_of(each)} {each.score:.2f}: {each.drop_reason}" for each in dropped]
            style = {"labels": captions, "show_labels": False, "colors": _rgb(COLOURS["dropped"])}
            self._log(at_s, (*root, "dropped"), self._boxes([each.box for each in dropped], **style))

    def questions(self, turns: Sequence[Turn]) -> int:
        """Each at the time of the image that its answer is in. Returns how many are about the lake's frames."""
        rr, frames = self._rr, {frame.frame_id: frame for frame in self._labels.frames}
        turns = [turn for turn in turns if frames.keys() >= set(turn.frame_ids)]
        style = {"show_labels": False, "colors": _rgb(COLOURS["answer"])}
        for frame in frames.values():
            points, boxes, paths = (list[tuple[Any, str]]() for _ in range(3))  # shapes, with their words
            for turn in (turn for turn in turns if turn.frame_ids[-1] == frame.frame_id):
                shown = ", ".join(f"{frames[each].camera} {frames[each].frame_index}" for each in turn.frame_ids)
                said = f"{in_brief(turn.question)} -> {answer_in_full(turn)}"
                entry = rr.TextLog(f"{said} ({shown}; {answer_id_of(turn.frame_ids, turn.query)})")
                self._log(frame.timestamp_s, ("log", turn.family), entry)
                marks = marks_of(turn, [frames[each].size for each in turn.frame_ids])[-1]
                points += [(point, said) for point in marks.points]
                boxes += [(each.box, said) for each in marks.outlines if each.role == "answer"]
                paths += [(marks.path, said)] * bool(marks.path)
            # An empty list takes the last keyframe's answers away.
            for kind, draw, own in (
                ("points", self._points, points),
                ("boxes", self._boxes, boxes),
                ("paths", rr.LineStrips2D, paths),
            ):
                drawn = draw([shape for shape, _ in own], labels=[said for _, said in own], **style)
                self._log(frame.timestamp_s, ("keyframes", frame.camera, "answers", kind), drawn)
        return len(turns)

    def _points(self, points: Sequence[Point], **style: Any) -> Any:
        return self._rr.Points2D(np.reshape(points, (-1, 2)), radii=self._rr.Radius.ui_points(4), **style)

    def events(self) -> None:
        instruction = ""
        for frame in self._labels.frames:
            if frame.instruction and frame.instruction != instruction:
                self._log(frame.timestamp_s, ("log", "instruction"), self._rr.TextLog(instruction := frame.instruction))
        for each in self._labels.gripper_events:
            self._log(each.timestamp_s, ("log", "gripper"), self._rr.TextLog(f"{each.kind} ({each.arm})"))

    def grippers(self, recording: Recording) -> None:
        """Not an idle one: scaled to its own range, its noise would look like grasps."""
        rr, times = self._rr, [self._rr.TimeColumn(TIMELINE, duration=recording.timestamps_s)]
        for gripper, signal in working_grippers(recording).items():
            openness = scaled(signal if gripper.high_means_open else -signal)
            self.stream.send_columns(
                self._path("grippers", gripper.arm), times, rr.Scalars.columns(scalars=openness), strict=True
            )

    def video(self, source: RecordingSource, recording: Recording, camera: str) -> int:
        """Returns how many frames could be decoded."""
        indices, written = range(0, recording.length, math.ceil(recording.length / MAX_VIDEO_FRAMES)), 0
        for start in with_progress(range(0, len(indices), FRAMES_PER_READ), f"Decoding {camera}", "batch"):
            try:
                images = source.pictures(self._labels.episode, camera, list(indices[start : start + FRAMES_PER_READ]))
            except Unreadable as error:
                log(f"Camera {camera} cannot be read: {error}")
                break
            for index, image in sorted(images.items()):
                if isinstance(image, Image.Image):
                    (small := image.copy()).thumbnail((VIDEO_SIDE_PX, VIDEO_SIDE_PX))
                    encoded = self._rr.EncodedImage(contents=_jpeg(small), media_type="image/jpeg")
                    self._log(float(recording.timestamps_s[index]), ("video", camera), encoded)
                    written += 1
        return written


def _track_colour(track: str) -> list[int]:
    """The same in every camera. Its hue keeps clear of the dropped boxes' red and the answers' magenta."""
    return [round(255 * each) for each in colorsys.hsv_to_rgb(0.1 + 0.6 * uniform(track), 0.8, 1.0)]
