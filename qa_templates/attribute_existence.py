"""Whether there is an object with an attribute, where there is one of that name: a blue cup, beside a red one."""

from collections.abc import Iterator

from groundmill.names import affordances
from groundmill.qa_templates.attribute import can_take, seen_attributes
from groundmill.qa_templates.base import Proposals, Subject
from groundmill.scoring.attributes import attributes_of
from groundmill.scoring.queries import Query

# A negative is only asked if another frame has its positive. A name in few frames tries every attribute to find those.
FRAMES_TO_TRY_IN_FULL = 40
MIN_SHARE_TRIED = 0.15


def propose(subject: Subject) -> Proposals:
    for name, attribute in (*seen_attributes(subject), *_lacking(subject)):
        yield "yes_no", Query(ask="exists", name=name, attribute=attribute)
        yield "point_or_none", Query(ask="point_or_none", name=name, attribute=attribute)


def _lacking(subject: Subject) -> Iterator[tuple[str, str]]:
    for name in (*subject.unique_names, *subject.repeated_names):
        instances = [attributes_of(each, subject.view) for each in subject.view.kept_objects if each.label == name]
        share = max(MIN_SHARE_TRIED, FRAMES_TO_TRY_IN_FULL / subject.name_counts.frames.get(name, 1))
        for attribute in affordances.attributes():
            is_lacking = all(each.get(attribute) is False for each in instances)
            if is_lacking and can_take(name, attribute) and subject.draw(name, attribute) < share:
                yield name, attribute
