"""Point to, box or choose the only object of a name; and choose the name of a boxed object."""

from groundmill.qa_templates.base import Proposals, Subject, is_surroundings
from groundmill.qa_templates.options import RECOGNISABLE_SHARE, among_boxes, name_options
from groundmill.records.geometry import edges_touched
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
    view = subject.view
    nameable = [name for name in subject.instance_counts if not is_surroundings(name) and subject.all_prominent(name)]
    for name in subject.some(nameable, CHOICES_PER_FRAME, "name"):
        # What the edge cuts may be known only by its surroundings.
        whole = [
            each for each in view.kept_objects if each.label == name and not edges_touched(each.box, view.frame.size)
        ]
        for target in subject.some([each for each in whole if subject.is_prominent(each, RECOGNISABLE_SHARE)], 1):
            options = name_options(subject, target)
            # Unless another option is in the image too, the box need not be looked at.
            if sum(option.name in subject.instance_counts for option in options) > 1:
                yield "name", Query(ask="box", mark=mark_of(target, view), options=options)
