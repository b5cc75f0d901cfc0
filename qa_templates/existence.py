"""Whether there is an object of a name: yes or no, or else a point or `none`."""

import math

from groundmill import names
from groundmill.qa_templates.base import Proposals, Subject, is_surroundings
from groundmill.scoring.queries import Query

NEGATIVES_PER_FRAME = 4


def propose(subject: Subject) -> Proposals:
    present = [name for name in subject.instance_counts if not is_surroundings(name)]
    for name in (*present, *_plausible_absentees(subject)):
        yield "yes_no", Query(ask="exists", name=name)
        yield "point_or_none", Query(ask="point_or_none", name=name)


def _plausible_absentees(subject: Subject) -> list[str]:
    """Names that are present elsewhere, and most likely those seen beside what is here: no giraffe in a kitchen."""
    counts = subject.name_counts
    # "No bat (animal)" does not mean that there is no bat.
    absent = [
        name
        for name, state in sorted(subject.view.coverage.items())
        if state == "absent" and name in counts.frames and "(" not in name
        if names.is_a_name(name) and not is_surroundings(name)
    ]
    # People are beside everything, and say nothing of the place.
    context = [name for name in subject.instance_counts if names.head(name) not in names.HAND and name in counts.frames]
    likelihood = {
        name: sum(counts.together.get((name, other), 0) / counts.frames[other] for other in context) for name in absent
    }
    if not (likely := [name for name in absent if likelihood[name]]):
        return subject.some(absent, NEGATIVES_PER_FRAME)
    # Sorting by these keys is a weighted draw without replacement.
    likely.sort(key=lambda name: -math.log(1 - subject.draw(name)) / likelihood[name])
    return likely[:NEGATIVES_PER_FRAME]
