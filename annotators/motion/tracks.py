"""Joining linked segments into tracks, one for each physical object."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from groundmill import names
from groundmill.records.geometry import share_inside
from groundmill.records.labels import EpisodeLabels, Link

SURE_LOOKS = 0.8  # within one camera. Between cameras, looks alone are never enough.
_TRUST = ("carried", "place", "geometry", "looks")


class Tracks:
    def __init__(self, labels: EpisodeLabels) -> None:
        self.frame_of = {each.object_id: frame for frame in labels.frames for _, each in labels.segmented(frame)}
        self._box_of = {each.object_id: each.box for each in labels.segments}
        self._members: dict[str, list[str]] = {}
        self.lookalikes: list[Link] = []  # between cameras
        for each in labels.segments:
            if each.track_id and each.sighting != "hidden":
                self.join(each.track_id, each.object_id)
        links = (link for link in labels.links if link.basis in _TRUST)
        for link in sorted(links, key=lambda link: (_TRUST.index(link.basis), -link.score)):
            if link.basis == "looks" and self.frame_of[link.object_id].camera != self.frame_of[link.other_id].camera:
                self.lookalikes.append(link)
            elif link.basis != "looks" or link.score >= SURE_LOOKS:
                self.join(link.object_id, link.other_id)

    def __iter__(self) -> Iterator[list[str]]:
        return (members for object_id, members in self._members.items() if members[0] == object_id)

    def of(self, object_id: str) -> list[str]:
        return self._members.get(object_id, [object_id])

    def join(self, a: str, b: str) -> bool:
        """Refused if the object would then be in two places in one image."""
        ours, theirs = self.of(a), self.of(b)
        if b in ours:
            return True
        if any(self.are_apart(one, other) for one in ours for other in theirs):
            return False
        self._members |= dict.fromkeys(joined := ours + theirs, joined)
        return True

    def are_apart(self, a: str, b: str) -> bool:
        """Whether they are in one image, and neither is the other or its part."""
        if self.frame_of[a] is not self.frame_of[b]:
            return False
        one, other = self._box_of[a], self._box_of[b]
        return max(share_inside(one, other), share_inside(other, one)) < 0.7


def agreement(labels: EpisodeLabels, names_by_object: Mapping[str, str]) -> dict[str, tuple[float, float]]:
    """For each linked object, the share of its other keyframes, and of its other cameras, that give it its name.

    Only frames in which it was found again count. With none, the share is 0.
    """
    tracks, lookalikes = Tracks(labels), defaultdict(list)
    for link in tracks.lookalikes:
        lookalikes[link.object_id].append(link.other_id)
        lookalikes[link.other_id].append(link.object_id)
    shares = {}
    for object_id, frame in tracks.frame_of.items():
        others = [each for each in tracks.of(object_id) if tracks.frame_of[each] is not frame] + lookalikes[object_id]
        keyframes: dict[str, bool] = defaultdict(bool)
        cameras: dict[str, bool] = defaultdict(bool)
        for other in others:
            ours, theirs, where = names_by_object.get(object_id), names_by_object.get(other), tracks.frame_of[other]
            agrees = bool(ours and theirs and names.interchangeable(ours, theirs))
            if where.camera == frame.camera:
                keyframes[where.frame_id] |= agrees
            else:
                cameras[where.camera] |= agrees
        if others:
            shares[object_id] = (_share(keyframes), _share(cameras))
    return shares


def _share(agrees: Mapping[str, bool]) -> float:
    return sum(agrees.values()) / max(1, len(agrees))
