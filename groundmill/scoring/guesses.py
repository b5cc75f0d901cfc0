"""Which questions rest on a guess about their dataset, and what in an episode or an image confirms one."""

import functools
from collections.abc import Sequence

from groundmill import names
from groundmill.names.instructions import parse_instruction
from groundmill.records.labels import EpisodeLabels, Guess, SceneObject
from groundmill.scoring.ambiguity import instances_of, rivals_of
from groundmill.scoring.attributes import colour_words
from groundmill.scoring.context import SceneView, Truth, cached_per_view
from groundmill.scoring.queries import Query

_UNCHANGED_BY_A_SWAP = frozenset({"black", "white", "grey"})
# With red and blue swapped, each of these would be measured as a colour of the other side.
_WARM, _COOL = frozenset({"red", "orange", "yellow"}), frozenset({"blue"})
_ALWAYS_WARM = frozenset("banana orange lemon carrot tomato strawberry".split())
# The longer side of an object's box. Depth units differ by a factor of four or more, which no range spans.
_USUAL_SIDE_M = {
    **dict.fromkeys(("apple", "orange", "lemon", "tomato"), (0.045, 0.12)),
    **dict.fromkeys(("cup", "mug", "can"), (0.06, 0.17)),
    **dict.fromkeys(("banana", "fork", "spoon", "bowl"), (0.09, 0.28)),
    **dict.fromkeys(("plate", "bottle"), (0.11, 0.35)),
}


def guesses_at(frame_index: int, labels: EpisodeLabels) -> tuple[Guess, ...]:
    """Those of the dataset that the episode as a whole leaves open at this instant."""
    settled = {"polarity"} if labels.guesses and _is_polarity_seen(labels) else set()
    # The rate only decides whether a closing after a release is a grasp, or a return to rest.
    if not any(event.kind == "release" and event.frame_index <= frame_index for event in labels.gripper_events):
        settled.add("frame_rate")
    return tuple(guess for guess in labels.guesses if guess.about not in settled)


def _is_polarity_seen(labels: EpisodeLabels) -> bool:
    """Whether the witness saw an object carried while the gripper was taken to be closed."""
    if len({event.arm for event in labels.gripper_events}) != 1:
        return False
    if labels.image_paths or any(role.rest for role in labels.roles):
        return True
    # Read the other way, one closing and one opening would leave the object in the gripper, and not where it was put.
    is_one_hold = [event.kind for event in labels.gripper_events] == ["grasp", "release"]
    is_placed = any(parse_instruction(frame.instruction).says_where for frame in labels.frames)
    return is_one_hold and is_placed and bool(labels.roles or labels.contacts)


def why_unconfirmed(query: Query, truth: Truth, view: SceneView, assumed: set[str]) -> str | None:
    """The reason not to ask, if the answer could be another under another guess. The ask says what is `assumed`."""
    for guess in view.scene.guesses:
        if guess.camera in ("", view.frame.camera) and _rests_on(guess.about, query, truth, view, assumed):
            return f"{guess.about}_guessed"
    return None


def _rests_on(about: str, query: Query, truth: Truth, view: SceneView, assumed: set[str]) -> bool:
    if about == "colour_order":
        return _speaks_of_a_hue(query, truth) and not _is_confirmed(about, view)
    if about == "depth_unit":  # which of two objects is nearer does not depend on it
        has_depth = bool(view.frame.depth_png_mm and view.frame.intrinsics)
        return has_depth and about in assumed and not _is_confirmed(about, view)
    return about in assumed or (about == "polarity" and any(each.touched_by for each in query.referents()))


def involves_presumed(query: Query, truth: Truth, view: SceneView) -> bool:
    """Whether the frame may show more than are labelled, of a name that the question is about."""
    return bool(view.presumed) and not view.presumed.isdisjoint(names_involved(query, truth))


def names_involved(query: Query, truth: Truth) -> set[str]:
    labels = (each.label for each in (*truth.objects, *truth.references))
    return {name for name in (*(each.name for each in query.referents()), *labels) if name}


def _speaks_of_a_hue(query: Query, truth: Truth) -> bool:
    said = [query.task, *(each.attribute for each in query.referents()), *map(_modifiers, names_involved(query, truth))]
    return any(_hues(text) for text in said if text)


def _modifiers(phrase: str) -> str:
    """An orange is no colour."""
    return phrase.rpartition(" ")[0]


def _hues(text: str) -> set[str]:
    return colour_words(text) - _UNCHANGED_BY_A_SWAP


@cached_per_view
def _is_confirmed(about: str, view: SceneView) -> bool:
    """Some object in the image speaks for the guess, and none against it."""
    fits = _has_its_colour if about == "colour_order" else _has_its_size
    verdicts = set(map(functools.partial(fits, view=view), view.kept_objects))
    return True in verdicts and False not in verdicts


def _has_its_colour(each: SceneObject, view: SceneView) -> bool | None:
    measured, noun = view.looks(each).colour, names.head(each.label or "")
    expected = _WARM if each.label in _ALWAYS_WARM else frozenset[str]()
    label, task = each.label or "", parse_instruction(view.frame.instruction)
    # Of a red block and a blue one, each would pass for the other.
    if noun and len(instances_of(label, view.objects)) == 1 and not rivals_of(label, view.objects):
        phrases: Sequence[str] = [p for p in (task.moved, task.receiver) if p and names.head(p) == noun]
        if len(phrases) == 1 and (hues := _hues(_modifiers(phrases[0]))) and label == noun:
            expected = next((side for side in (_WARM, _COOL) if hues <= side), frozenset())
    return measured in expected if expected and measured in _WARM | _COOL else None


def _has_its_size(each: SceneObject, view: SceneView) -> bool | None:
    centre_m, usual_m = view.looks(each).centre_m, _USUAL_SIDE_M.get(each.label or "")
    if not (centre_m and usual_m and view.frame.intrinsics):
        return None
    side_px = max(each.box[2] - each.box[0], each.box[3] - each.box[1])
    return usual_m[0] <= side_px * centre_m[2] / view.frame.intrinsics[0] <= usual_m[1]
