"""Where each episode is in a camera's shared video files.

LeRobot's tools have written stale file numbers, and offsets that run on from one file into the next. But they append
episodes in order, and the metadata gives each one's length. So where the claims on some files are impossible, and the
episodes fill those files to the frame, their places are known. Otherwise no episode gets a stretch that is in doubt.
"""

import functools
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile

from natsort import natsorted

from groundmill.errors import Unreadable
from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.files.video import VideoStretch
from groundmill.sources.recordings.lerobot.claims import Claim, back_to_back, first_that_fill, rivals, running_on
from groundmill.sources.recordings.lerobot.metadata import EpisodeEntry, LeRobotInfo, VideoEntry, files_like

SLACK_FRAMES = 2.5  # an encoder may drop or add a frame or two
_MIN_MISPLACED_S = 1.0  # a misplaced episode shifts others by its whole length


@dataclass(frozen=True)
class VideoPlace:
    video: VideoEntry
    problem: str | None = None  # why it must not be read
    may_be_anothers: bool = False
    note: str | None = None


@functools.lru_cache(maxsize=64)
def rate_and_duration_s(files: DatasetFiles, path: str, stat: object) -> tuple[float, float] | None:
    """From the header. None for a missing or damaged file, which is reported when it is decoded."""
    try:
        rate, duration_s = VideoStretch(files, path, fps=1).rate_and_duration_s()
    except Unreadable:
        return None
    return (rate, duration_s) if duration_s else None


class CameraFiles:
    """A file that its claims fill is read as named. Another is laid out afresh, or what is in doubt is refused."""

    def __init__(self, files: DatasetFiles, info: LeRobotInfo, camera: str, entries: Iterable[EpisodeEntry]) -> None:
        self._files, self._frame_s, self._slack_s = files, 1 / info.fps, SLACK_FRAMES / info.fps
        claims = defaultdict(list)
        for entry in entries:
            video = entry.videos[camera]
            start_s = video.from_s or 0.0
            rows_s = (entry.length or 0) / info.fps
            window_s = video.to_s - start_s if start_s < video.to_s < math.inf else rows_s or self._slack_s
            claims[video.path].append(Claim(entry.index, video, start_s, window_s, rows_s or window_s))
        self._claims = {path: sorted(own, key=lambda claim: claim.start_s) for path, own in claims.items()}
        self._listed = {claim.episode for own in claims.values() for claim in own}
        self._unnamed = set(files_like(files, info.video_template, camera)) - set(self._claims)
        self._paths = natsorted([*self._claims, *self._unnamed])
        # An untidy file's claims have a gap or an overlap, and a crowded one's have an overlap.
        self._untidy = {path for path, own in self._claims.items() if back_to_back(own, self._frame_s) != own}
        self._crowded = {path for path in self._untidy if rivals(self._claims[path], self._frame_s)}
        self._checked: dict[str, dict[int, VideoPlace]] = {}  # by file: the episodes that are not simply as named

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_checked": {}}

    def place(self, episode: int, named: VideoEntry, *, thorough: bool) -> VideoPlace:
        """Unless `thorough`, opens no video while the metadata agrees with itself and with the listing."""
        path = named.path
        is_suspect = self._unnamed or path in self._untidy or path in self._maybe_shifted
        if not (thorough or is_suspect or not self._files.exists(path)):
            return VideoPlace(named)
        if path not in self._checked:
            self._checked |= self._check(path)
        return self._checked[path].get(episode) or VideoPlace(named)

    def _check(self, path: str) -> dict[str, dict[int, VideoPlace]]:
        """A faulty file is judged together with the faulty ones next to it, since its episodes may be in those."""
        if self._all_laid_out:
            return dict.fromkeys(self._paths, self._all_laid_out)
        if path not in self._maybe_shifted and self._is_filled(path):
            return {path: {}}
        at = self._paths.index(path)
        before, after = (
            list(takewhile(lambda each: each in self._maybe_shifted or not self._is_filled(each), side))
            for side in (self._paths[:at][::-1], self._paths[at:])
        )
        run = [*before[::-1], *after]
        return dict.fromkeys(run, self._laid_out(run) or self._refusals(run))

    @functools.cached_property
    def _all_laid_out(self) -> dict[int, VideoPlace]:
        return self._laid_out(self._paths) if self._maybe_shifted else {}

    @functools.cached_property
    def _maybe_shifted(self) -> set[str]:
        """The files whose episodes may all be one file off, however well they fit."""
        return {*self._between_two_faults(), *self._after_a_crowded_file(), *self._numbered_one_too_high()}

    def _between_two_faults(self) -> list[str]:
        """Between a file with too many claims and one with too few."""
        places = {path: at for at, path in enumerate(self._paths)}
        unnamed = [places[path] for path in self._unnamed]
        missing = [places[path] for path in self._claims if not self._files.exists(path)]
        crowded = [places[path] for path in self._crowded]
        headless = [places[path] for path in self._untidy if not back_to_back(self._claims[path], self._frame_s)]
        spans = [(min(unnamed), max(missing))] if unnamed and missing else []
        spans += [(min(crowded), max(unnamed + headless))] if crowded and unnamed + headless else []
        return [path for first, last in spans for path in self._paths[first + 1 : last]]

    def _after_a_crowded_file(self) -> Iterator[str]:
        """Where each file's first episode names the file before, every later file seems to start with its last."""
        is_in_chain = False
        for path in self._paths:
            episodes = [claim.episode for claim in self._claims.get(path, ())]
            is_in_chain = is_in_chain and bool(episodes) and episodes[0] == max(episodes)
            if is_in_chain:
                yield path
            is_in_chain = is_in_chain or path in self._crowded

    def _numbered_one_too_high(self) -> Iterator[str]:
        """With the first file absent as well as the last, only lengths tell that from a partial download."""
        named = [path for path in self._paths if path in self._claims]
        if self._skips_a_number(self._paths[0]) and not self._files.exists(named[-1]):
            for path, following in pairwise(named):
                if self._duration_s(path) and self._fill([path], [claim.rows_s for claim in self._claims[following]]):
                    yield path

    def _duration_s(self, path: str) -> float | None:
        header = rate_and_duration_s(self._files, path, self._files.stat(path))
        return header[1] if header else None

    def _is_filled(self, path: str) -> bool:
        if path in self._unnamed or path in self._untidy or (duration_s := self._duration_s(path)) is None:
            return False
        off_s = abs(self._claims[path][-1].end_s - duration_s)
        return off_s < self._frame_s / 2 or (off_s < self._slack_s and not self._fitting_elsewhere(path))

    def _fitting_elsewhere(self, path: str) -> Sequence[Claim]:
        """The file's claims that would move, if the unnamed files next to it held its first or last episodes."""
        claims, at = sorted(self._claims[path], key=lambda claim: claim.episode), self._paths.index(path)
        before_s, after_s = (
            [self._duration_s(each) or 0.0 for each in takewhile(self._unnamed.__contains__, side)]
            for side in (self._paths[:at][::-1], self._paths[at + 1 :])
        )
        if self._follows_a_stray_file(path) and first_that_fill(claims, [sum(before_s)], self._frame_s):
            return claims
        return first_that_fill(claims[::-1], after_s, self._frame_s)

    def _follows_a_stray_file(self, path: str) -> bool:
        """One that nothing names, though no episode is missing from the list at this point."""
        at, first = self._paths.index(path), min(claim.episode for claim in self._claims[path])
        return at > 0 and self._paths[at - 1] in self._unnamed and (first == 0 or first - 1 in self._listed)

    def _laid_out(self, paths: Sequence[str]) -> dict[int, VideoPlace]:
        """Empty unless the episodes that name these files, put end to end, fill each of them to the frame."""
        claims = [claim for path in paths for claim in self._claims.get(path, ())]
        in_order = sorted(claims, key=lambda claim: claim.episode)
        found = self._fill(paths, [claim.rows_s for claim in in_order])
        found = found or self._fill(paths, [claim.window_s for claim in in_order])
        if not found:
            return {}
        contested = {episode for path in paths for episode in rivals(self._claims.get(path, ()), self._frame_s)}
        places = {}
        for claim, video in zip(in_order, found, strict=True):
            if video.path == claim.video.path and abs((video.from_s or 0) - claim.start_s) < self._frame_s / 2:
                is_too_short = claim.video.to_s < video.to_s - self._frame_s / 2
                places[claim.episode] = VideoPlace(video if is_too_short or claim.episode in contested else claim.video)
            else:
                why = "overlaps another episode's" if claim.episode in contested else "does not fit the files"
                note = f"Its place in the metadata, {_where(claim.video)}, {why}. It is read from {_where(video)}."
                places[claim.episode] = VideoPlace(video, note=note)
        alone = [claim for claim in claims if claim.episode not in contested]
        return {} if self._overrules_an_order(alone, places) else places

    def _overrules_an_order(self, claims: Sequence[Claim], places: dict[int, VideoPlace]) -> bool:
        """Episodes that were renumbered need not lie in order. Then a claim that is possible stands."""
        swapped = [(a, b) for a, b in pairwise(claims) if a.episode > b.episode]
        across_files = any(a.video.path != b.video.path for a, b in swapped)
        for claim in claims if swapped else ():
            video = places[claim.episode].video
            is_possible = claim.end_s < (self._duration_s(claim.video.path) or 0) + self._slack_s
            keeps_offset = abs((video.from_s or 0) - claim.start_s) < self._frame_s / 2
            if is_possible and (not keeps_offset or (across_files and video.path != claim.video.path)):
                return True
        return False

    def _fill(self, paths: Sequence[str], durations_s: Sequence[float]) -> list[VideoEntry]:
        videos: list[VideoEntry] = []
        for path in paths:
            start_s, room_s = 0.0, self._duration_s(path) or 0.0
            while start_s < room_s - self._frame_s / 2 and len(videos) < len(durations_s):
                videos.append(VideoEntry(path, start_s, start_s + durations_s[len(videos)]))
                start_s = videos[-1].to_s
            if abs(start_s - room_s) > self._frame_s / 2:
                return []
        return videos if len(videos) == len(durations_s) else []

    def _skips_a_number(self, path: str) -> bool:
        """A partial download leaves out the files that nothing names."""
        numbers = [int(re.findall(r"\d+", f"0 {each.rpartition('.')[0]}")[-1]) for each in self._paths]
        at = self._paths.index(path)
        return numbers[at] not in (0, numbers[at - 1] + 1 if at else 0)

    def _refusals(self, paths: Sequence[str]) -> dict[int, VideoPlace]:
        """For files whose lengths settle nothing. An episode that gets no place here is read as named."""
        named = [path for path in paths if path in self._claims]
        doubts, places = self._doubts(named), {}
        for path in named:
            claims, duration_s = self._claims[path], self._duration_s(path) or math.inf
            rival_of = rivals(claims, self._frame_s)
            for claim in claims:
                video, where = claim.video, _where(claim.video)
                if video.from_s is None and len(claims) > 1:
                    problem = f"{path} holds several episodes, and the metadata does not say where this one starts"
                    place = VideoPlace(video, problem)
                elif claim.episode in rival_of:
                    problem = f"its video, at {where}, overlaps episode {rival_of[claim.episode]}'s"
                    place = VideoPlace(video, problem, may_be_anothers=True)
                elif claim.start_s > duration_s - self._frame_s / 2:
                    place = VideoPlace(video, f"its video, at {where}, is past the end of the file ({duration_s:g} s)")
                elif claim.episode in doubts:
                    problem = f"{doubts[claim.episode]}, so {where} may show another episode"
                    place = VideoPlace(video, problem, may_be_anothers=True)
                elif (lost_s := claim.end_s - duration_s) > self._slack_s:
                    note = f"Its video runs past the end of {path}, so its last {lost_s:g} s are lost."
                    place = VideoPlace(video, note=note)
                else:
                    continue
                places[claim.episode] = place
        return places

    def _doubts(self, paths: Sequence[str]) -> dict[int, str]:
        """By episode, why a claim may be wrong even if it is possible."""
        durations_s = {path: duration_s for path in paths if (duration_s := self._duration_s(path))}
        over_s = {path: max(each.end_s for each in self._claims[path]) - durations_s[path] for path in durations_s}
        overrun = [path for path in over_s if over_s[path] > (self._slack_s if self._unnamed else _MIN_MISPLACED_S)]
        # If no video is left over, the file is only cut short, and the episodes that lead up to the cut are right.
        has_spare = any(each < -_MIN_MISPLACED_S for each in over_s.values())
        has_spare = has_spare or bool(self._unnamed) or any(map(self._skips_a_number, overrun))
        doubts: dict[int, str] = {}
        is_after_stray = False
        for path in durations_s:
            claims, at = self._claims[path], self._paths.index(path)
            found = []  # the gravest last
            if at and (before := self._claims.get(self._paths[at - 1])):
                found += [(running_on(claims, before, self._frame_s), "its offset runs on from the file before")]
            found += [(self._fitting_elsewhere(path), "the lengths also fit a file that nothing names")]
            if is_after_stray := is_after_stray or self._follows_a_stray_file(path):
                found += [(claims, "nothing names an earlier file, and this one has other video too")]
            if overrun:
                trusted = 0 if has_spare else len(back_to_back(claims, self._frame_s))
                found += [(claims[trusted:], f"offsets run past the end of {overrun[0]}")]
            if path in self._maybe_shifted:
                found += [(claims, "the numbers of the files around it are wrong")]
            doubts |= {claim.episode: why for doubted, why in found for claim in doubted}
        return doubts


def _where(video: VideoEntry) -> str:
    return f"{video.from_s or 0:g} s of {video.path}"
