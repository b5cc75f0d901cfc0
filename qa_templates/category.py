"""Point to, box or choose the only object of a name; and choose the name of a boxed object."""

from groundmill.qa_templates.base import Proposals, Subject, is_surroundings
from groundmill.qa_templates.options import among_boxes, name_options
from groundmill.scoring.queries import Query
from groundmill.scoring.referents import mark_of

CHOICES_PER_FRAME = 2  # of each of the two sorts


def propose(subject: Subject) -> Proposals:
    for name in subject.instance_counts:
        # A table's outline takes in the unlabelled objects on it, so its deepest point may be on a cherry.
        if not is_surroundings(name):
            yield "point", Query(ask="point", name=name)
        yield "box", Query(ask="box", name=name)
    for name in subject.some(subject.unique_names, CHOICES_PER_FRAME):
        yield from among_boxes(subject, Query(ask="box", name=name))
    # The right name is drawn as the wrong ones are, or the commonest would be a good guess.
    nameable = [name for name in subject.instance_counts if not is_surroundings(name) and subject.all_prominent(name)]
    for name in subject.some(nameable, CHOICES_PER_FRAME, "name"):
        target = next(each for each in subject.view.kept_objects if each.label == name)
        if options := name_options(subject, target):
            yield "name", Query(ask="box", mark=mark_of(target, subject.view), options=options)
