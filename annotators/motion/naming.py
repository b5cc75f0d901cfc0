"""Naming what was moved, and what it was put in or on, from the instruction. If the two do not fit, nothing is said."""

from collections.abc import Sequence
from dataclasses import dataclass

from groundmill import names
from groundmill.annotators.motion.relabelling import Objects
from groundmill.annotators.motion.tracks import Tracks
from groundmill.annotators.vocabulary import instruction_nouns
from groundmill.names import affordances
from groundmill.names.instructions import parse_instruction
from groundmill.records.geometry import area
from groundmill.records.labels import EpisodeLabels, Movement, Role
from groundmill.scoring.attributes import colour_words

SURE_SCORE = 0.9  # a single label this sure, or two keyframes that agree, can contradict an instruction
SAME_SUPPORT_AREA_RATIO = 1.6  # a pot with and without its handles
RECEIVER_CONFIDENCE_FACTOR = 0.95


@dataclass(frozen=True)
class _Mention:
    name: str
    colours: frozenset[str]


def _mention(phrase: str | None) -> _Mention | None:
    """None unless the phrase names exactly one object."""
    nouns = instruction_nouns(phrase or "")
    if not phrase or len(nouns) != 1:
        return None
    (name, looks), last_word = nouns[0], phrase.split()[-1]
    is_plural = names.is_countable(name) and names.is_plural(last_word)
    is_no_thing = names.head(name) in names.BACKGROUND | names.ROBOT | names.HAND
    ends_with_it = last_word in ("piece", "toy") or names.canonical(phrase).endswith(name.split()[-1])
    is_meant = names.is_known(name) and ends_with_it
    return _Mention(name, frozenset(colour_words(looks))) if is_meant and not (is_plural or is_no_thing) else None


class InstructionNaming:
    def __init__(self, labels: EpisodeLabels, objects: Objects, tracks: Tracks) -> None:
        self._labels, self._objects, self._tracks = labels, objects, tracks
        self._colour_of = {looks.object_id: looks.colour for each in labels.movements for looks in each.looks}

    def apply(self) -> None:
        by_instruction: dict[str, list[Movement]] = {}
        for movement in self._labels.movements:
            earlier = [frame for frame in self._labels.frames if frame.frame_index <= movement.grasp_index]
            by_instruction.setdefault(earlier[-1].instruction if earlier else "", []).append(movement)
        for instruction, movements in by_instruction.items():
            # Earlier grasps may have failed. If one moved something, which of them the instruction means is unknown.
            seen, last_grasp = [each for each in movements if each.object_id], max(m.grasp_index for m in movements)
            if seen and all(each.grasp_index == last_grasp for each in seen):
                self._about(instruction, seen)

    def _about(self, instruction: str, movements: Sequence[Movement]) -> None:
        """`movements` are one hold's, from each camera that saw it."""
        task, moved_ids = parse_instruction(instruction), [each.object_id or "" for each in movements]
        if not (moved := _mention(task.moved)) or not self._join(moved_ids):
            return
        receiver = _mention(task.receiver)
        receiver_ids = [found for each in movements if receiver and (found := self._support(each, receiver))]
        if self._contradicts(moved, moved_ids[0]) or not self._join(receiver_ids):
            return
        if receiver and self._went_elsewhere(receiver, receiver_ids, movements):
            return
        confidence = max(each.confidence for each in movements)
        # Where it should go is known only if the instruction says so, and it got there.
        got_there = task.says_where and bool(receiver_ids or not task.receiver)
        rests = {each.object_id: each.rest for each in movements if got_there}
        if receiver and receiver_ids:
            named = self._name(receiver_ids[0], receiver, confidence * RECEIVER_CONFIDENCE_FACTOR, moved_ids[0])
            self._state([Role(self._objects[each].frame_id, each, "destination") for each in named], instruction)
        named = self._name(moved_ids[0], moved, confidence)
        self._state([Role(self._objects[each].frame_id, each, "moved", rests.get(each)) for each in named], instruction)
        if got_there:
            frame_ids = {frame.frame_id for frame in self._labels.frames if frame.instruction == instruction}
            self._labels.image_paths += [path for path in self._labels.carried_paths if path.frame_id in frame_ids]

    def _join(self, object_ids: Sequence[str]) -> bool:
        return all(self._tracks.join(object_ids[0], each) for each in object_ids)

    def _state(self, roles: Sequence[Role], instruction: str) -> None:
        frame_of = self._tracks.frame_of
        self._labels.roles += [each for each in roles if frame_of[each.object_id].instruction == instruction]

    def _name(self, object_id: str, mention: _Mention, score: float, spared_id: str | None = None) -> list[str]:
        """The motion stage's own segment is the best one of its frame."""
        own = {each.object_id for each in self._labels.movements} | {object_id}
        track = self._tracks.of(object_id)
        best = {each.frame_id: each for each in self._objects.best_in_each_frame(track)}
        best |= {self._objects[each].frame_id: self._objects[each] for each in track if each in own}
        named = [each.object_id for each in best.values() if each.drop_reason not in ("blocked", "too_small", "hidden")]
        for each in named:
            self._objects.keep(each, mention.name, score, self._tracks.of(spared_id) if spared_id else ())
            self._objects.change(each, other_names=())  # a carried object's crops show what it passed
        return named

    def _support(self, movement: Movement, receiver: _Mention) -> str | None:
        """A pot may stand on a cloth in a sink. Then only a model's hint can tell which of them is meant."""
        supports = [self._objects[each] for each in movement.support_ids if self._objects[each].kind != "robot"]
        hinted = [each for each in supports if self._is_hinted(receiver, each.object_id)] or supports
        if not hinted or area(hinted[-1].box) > SAME_SUPPORT_AREA_RATIO * area(hinted[0].box):
            return next((each.object_id for each in hinted if each.kept and each.label == receiver.name), None)
        return max(hinted, key=lambda each: (each.kept, area(each.box))).object_id

    def _went_elsewhere(self, receiver: _Mention, receiver_ids: Sequence[str], movements: Sequence[Movement]) -> bool:
        if receiver_ids:
            return self._contradicts(receiver, receiver_ids[0])
        missed = {self._objects[m.object_id or ""].frame_id for m in movements if m.rest and not m.support_ids}
        kept = self._objects.kept_among(self._objects)
        return any(each.frame_id in missed and _may_mean(receiver.name, each.label) for each in kept)

    def _is_hinted(self, mention: _Mention, object_id: str) -> bool:
        """By a model, however weakly. A resemblance to a neighbour, which `other_names` also holds, is no hint."""
        track = set(self._tracks.of(object_id))
        said = {self._objects[each].label for each in track}
        said |= {names.canonical(e.name) for e in self._labels.detections if e.name and e.object_id in track}
        return any(_may_mean(mention.name, name) for name in said)

    def _contradicts(self, mention: _Mention, object_id: str) -> bool:
        track, near_colours = self._tracks.of(object_id), affordances.table("colours")
        seen_colours = {colour for each in track if (colour := self._colour_of.get(each))}
        if mention.colours and any(mention.colours.isdisjoint({each, *near_colours[each]}) for each in seen_colours):
            return True
        kept = self._objects.kept_among(track)
        is_known = len({each.frame_id for each in kept}) > 1 or any(each.score >= SURE_SCORE for each in kept)
        if is_known:
            return not any(names.interchangeable(mention.name, each.label or "") for each in kept)
        namesakes = [e for e in self._objects.kept_among(self._objects) if _may_mean(mention.name, e.label)]
        is_elsewhere = any(self._tracks.are_apart(each.object_id, own) for each in namesakes for own in track)
        return is_elsewhere and not self._is_hinted(mention, object_id)


def _may_mean(name: str, label: str | None) -> bool:
    return bool(
        label and label not in names.VAGUE and (names.may_be_called(label, name) or names.interchangeable(label, name))
    )
