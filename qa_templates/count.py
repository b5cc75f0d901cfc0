"""How many objects there are of a name, of a colour, or on one side of another object. There may be none."""

from collections.abc import Iterator

from groundmill import names
from groundmill.names import affordances
from groundmill.qa_templates.attribute import can_take, seen_attributes
from groundmill.qa_templates.base import Proposals, Subject, is_surroundings
from groundmill.records.geometry import edges_touched
from groundmill.scoring.queries import Query, Referent, Relation, RelationKind

# Most names have one instance or none, and these would take up the family's share of a frame.
SINGLES_PER_FRAME = 2
ABSENT_PER_FRAME = 1
REFERENCES_PER_NAME = 2
_SIDES: tuple[RelationKind, ...] = ("left_of", "right_of", "above", "below")


def propose(subject: Subject) -> Proposals:
    for referent in sets_in(subject):
        yield "number", Query(ask="count", **dict(referent))


def sets_in(subject: Subject) -> Iterator[Referent]:
    """Descriptions that match any number of objects. One that matches none is worded just as the others are."""
    counts = {n: c for n, c in subject.instance_counts.items() if names.is_countable(n) and not is_surroundings(n)}
    several = [name for name, count in counts.items() if count > 1]
    singles = subject.some([name for name in subject.unique_names if name in counts], SINGLES_PER_FRAME)
    absent = [name for name in subject.likely_absent_names if names.is_countable(name)][:ABSENT_PER_FRAME]
    yield from (Referent(name=name) for name in (*several, *singles, *absent))
    for name in subject.repeated_names:
        yield from (Referent(name=name, attribute=each) for each in _attributes_for(name, subject))
        yield from (Referent(name=name, relation=each) for each in _relations(subject, name))


def _attributes_for(name: str, subject: Subject) -> list[str]:
    """Its own; and another object's only if they vary, since anyone knows how many bananas are blue."""
    seen = seen_attributes(subject)
    own = [attribute for other, attribute in seen if other == name]
    colours = affordances.table("colours")
    others = sorted({each for _, each in seen if each in colours and each not in own and can_take(name, each)})
    return [*own, *subject.some(others, sum(each in colours for each in own) > 1)]


def _relations(subject: Subject, counted: str) -> Iterator[Relation]:
    # Anyone knows that nothing is left of an object that the left edge cuts.
    view = subject.view
    cut = {each.label for each in view.kept_objects if edges_touched(each.box, view.frame.size)}
    for name in subject.some([name for name in subject.unique_names if name not in cut], REFERENCES_PER_NAME, counted):
        yield from (Relation(kind=kind, reference=Referent(name=name)) for kind in _SIDES)
        if affordances.is_one_of(name, affordances.table("containers")):
            yield Relation(kind="inside", reference=Referent(name=name))
