"""A part of an object, by its name or by what it is for: the handle, where to hold it."""

from groundmill import names
from groundmill.names import affordances
from groundmill.qa_templates.base import POINT_OR_BOX, Proposals, Subject
from groundmill.scoring.queries import Part, Query, Referent
from groundmill.scoring.referents import mark_of


def propose(subject: Subject) -> Proposals:
    view = subject.view
    for each in view.objects:
        whole, name = view.by_id(each.parent_id), affordances.part_name(each.label)
        if each.kind != "part" or not name or not whole or whole.label not in subject.instance_counts:
            continue
        if name in names.words_of(names.spoken(whole.label)):  # "the screen of the TV screen"
            continue
        # Where the name alone could mean another object, the question gives the box too.
        of = Referent(name=whole.label, mark=None if whole.label in subject.unique_names else mark_of(whole, view))
        actions = [key for key, action in affordances.table("actions").items() if name in action["parts"]]
        for part in (Part(of=of, name=name), *(Part(of=of, action=action) for action in actions)):
            ask = subject.pick(POINT_OR_BOX, part)
            yield ask, Query(ask=ask, part=part)
