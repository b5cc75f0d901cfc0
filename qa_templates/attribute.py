"""An object picked by its colour, its size or another part of its appearance."""

from groundmill import names
from groundmill.names import affordances
from groundmill.qa_templates.base import POINT_OR_BOX, Proposals, Subject
from groundmill.qa_templates.options import among_boxes
from groundmill.scoring.attributes import sure_attributes
from groundmill.scoring.queries import Query


def propose(subject: Subject) -> Proposals:
    for name, attribute in seen_attributes(subject):
        ask = subject.pick(POINT_OR_BOX, name, attribute)
        yield ask, Query(ask=ask, name=name, attribute=attribute)
        if name in subject.repeated_names:
            yield from among_boxes(subject, Query(ask="box", name=name, attribute=attribute))
    for name in subject.repeated_names:
        # A person who looks larger is only nearer.
        for size in ("largest", "smallest") if subject.all_prominent(name) and not names.is_animate(name) else ():
            ask = subject.pick(POINT_OR_BOX, name, size)
            yield ask, Query(ask=ask, name=name, size=size)


def seen_attributes(subject: Subject) -> list[tuple[str, str]]:
    """Each name with each attribute that one of its instances surely has."""
    objects = (each for each in subject.view.kept_objects if each.label in subject.instance_counts)
    pairs = {(each.label or "", attribute) for each in objects for attribute in sure_attributes(each, subject.view)}
    return sorted(pair for pair in pairs if can_take(*pair))


def can_take(name: str, attribute: str) -> bool:
    """Not "the orange orange", nor "a blue red cup", nor "a white person"."""
    if attribute in names.words_of(name) or names.is_animate(name):
        return False
    qualifiers = names.words_of(names.spoken(name))[:-1]
    groups = [{*affordances.table("colours"), "gray"}]
    groups += [{*group, *group.values()} for group in affordances.table("appearances").values()]
    return not any(attribute in group and group.intersection(qualifiers) for group in groups)
