"""What `inspect` says about which cameras move. It decodes the keyframes of only the first few episodes."""

import json
from collections import defaultdict
from collections.abc import Iterator

from groundmill.annotators.keyframes.camera_movement import measure_movement
from groundmill.annotators.keyframes.stage import extract_frames
from groundmill.records.labels import EpisodeLabels
from groundmill.records.recording import Recording
from groundmill.settings.schema import KeyframeSettings
from groundmill.sources.base import Assumption
from groundmill.sources.recordings.source import RecordingSource

EPISODES_MEASURED, REMOTE_EPISODES_MEASURED = 8, 1


class CameraSurvey:
    def __init__(self, settings: KeyframeSettings) -> None:
        self._settings = settings
        self._measured_episodes = 0
        self._verdicts: dict[str, list[bool]] = defaultdict(list)  # by camera, for each episode that showed it
        self._presumed: dict[str, bool] = {}  # by camera: whether its name or preset says that it moves

    def describe(self, source: RecordingSource, episode: str, recording: Recording) -> dict[str, object]:
        """A measured episode is as `annotate` will find it. A later one is taken to be like most of those."""
        moves = {camera: camera in recording.moving_cameras for camera in recording.cameras}
        is_filmed = bool(moves) and recording.length > 1 and not recording.is_movement_stated
        self._presumed |= moves if is_filmed else {}
        limit = REMOTE_EPISODES_MEASURED if source.reader.files.is_remote else EPISODES_MEASURED
        if is_measured := is_filmed and self._measured_episodes < limit:
            self._measured_episodes += 1
            extract_frames(source, labels := EpisodeLabels("", episode), self._settings)
            for camera, verdict in measure_movement(labels).items():
                moves[camera] = verdict
                self._verdicts[camera].append(verdict)
        elif is_filmed:
            moves = {camera: self._usually_moves(camera) for camera in moves}
        return {"moving_cameras": sorted(filter(moves.__getitem__, moves)), "is_movement_measured": is_measured}

    def assumptions(self) -> Iterator[Assumption]:
        moving = set(filter(self._usually_moves, self._presumed))
        for camera, presumed in self._presumed.items():
            verdicts, moves = self._verdicts[camera], camera in moving
            basis = f"the video does not settle it, and {'its' if presumed else 'no'} name or preset says that it moves"
            if verdicts:
                basis = f"measured from the video: it moves in {sum(verdicts)} of {len(verdicts)} episodes"
            other_way = f"moving_cameras: {json.dumps(sorted(moving ^ {camera}), ensure_ascii=False)}"
            yield Assumption(f"Camera {camera}", "moves" if moves else "is fixed", basis, other_way)

    def _usually_moves(self, camera: str) -> bool:
        verdicts = self._verdicts[camera]
        return 2 * sum(verdicts) >= len(verdicts) if verdicts else self._presumed[camera]
