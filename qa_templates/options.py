"""The options of a multiple-choice question: hard distractors, and the order in which all are shown."""

from collections.abc import Iterable, Sequence

from groundmill import names
from groundmill.qa_templates.base import Proposals, Subject, is_surroundings
from groundmill.records.labels import SceneObject
from groundmill.scoring.asks.choice import is_right
from groundmill.scoring.context import SceneView, Truth
from groundmill.scoring.queries import Option, Query
from groundmill.scoring.referents import mark_of, matches
from groundmill.util.hashing import digest

OPTIONS = 4
MIN_OPTIONS = 3
RECOGNISABLE_SHARE = 0.008  # of the image. To tell what something is takes more pixels than to find it.


def name_options(subject: Subject, target: SceneObject | None, extra: Sequence[Option] = ()) -> tuple[Option, ...]:
    """The target's name, `extra`, and names of the frame's other objects or, failing those, of likely absent ones.

    Empty if too few names are surely wrong. With no target, every name is a distractor.
    """
    present = [name for name in subject.instance_counts if not is_surroundings(name) and subject.all_prominent(name)]
    candidates = [*subject.some(present, len(present), target), *subject.likely_absent_names]
    own = [Option(name=target.label)] if target and target.label else []
    return _filled([*own, *extra], (Option(name=name) for name in candidates), target, subject.view)


def box_options(subject: Subject, target: SceneObject) -> tuple[Option, ...]:
    """The target's box and those of other objects, its namesakes first. Empty if too few are surely wrong."""
    view, image = subject.view, len(subject.view.frames) - 1
    large = (each for each in view.kept_objects if subject.is_prominent(each, RECOGNISABLE_SHARE))
    others = [each for each in large if not is_surroundings(each.label or "")]
    drawn = sorted(subject.some(others, len(others), target), key=lambda each: each.label != target.label)
    own, *wrong = (Option(mark=mark_of(each, view, image)) for each in (target, *drawn))
    return _filled([own], wrong, target, view)


def among_boxes(subject: Subject, query: Query) -> Proposals:
    """The query under the wordings `choice`, with boxes as options, if it picks out one object that is plain to see."""
    found = matches(query, subject.view).the_one()
    if isinstance(found, Truth) and subject.is_prominent(target := found.objects[0], RECOGNISABLE_SHARE):
        options = box_options(subject, target)
        yield from [("choice", query.model_copy(update={"options": options}))] if options else []


def in_drawn_order(query: Query, view: SceneView) -> Query:
    """By a hash of the images, the question and each option, so that every position is as often right."""
    if not query.options:
        return query
    options = sorted(query.options, key=lambda each: each.model_dump_json())
    content = query.model_copy(update={"options": tuple(options)}).to_json()
    options.sort(key=lambda each: digest(view.frame_ids, content, each.model_dump_json()))
    return query.model_copy(update={"options": tuple(options)})


def _filled(
    options: list[Option], candidates: Iterable[Option], target: SceneObject | None, view: SceneView
) -> tuple[Option, ...]:
    for candidate in candidates:
        if len(options) >= OPTIONS:
            break
        # Two names for one thing would rule each other out.
        is_new = not any(_are_alike(candidate, each) for each in options)
        if is_new and (target is None or is_right(candidate, Truth((target,)), None, view) is False):
            options.append(candidate)
    return tuple(options) if len(options) >= MIN_OPTIONS else ()


def _are_alike(a: Option, b: Option) -> bool:
    return a == b or bool(a.name and b.name and names.interchangeable(a.name, b.name))
