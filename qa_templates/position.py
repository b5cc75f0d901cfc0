"""One of several objects of a name, picked by its place: the leftmost, the second from the top, the nearest."""

from typing import get_args

from groundmill.qa_templates.base import POINT_OR_BOX, Proposals, Subject
from groundmill.scoring.queries import Position, Query, Side

MAX_RANK = 5


def propose(subject: Subject) -> Proposals:
    sides = [side for side in get_args(Side) if subject.view.frame.depth_png_mm or side not in ("near", "far")]
    for name in subject.repeated_names:
        # People count from the nearer side: of three cups, none is "the third from the left". Nor do they count specks.
        last_rank = min((subject.instance_counts[name] + 1) // 2, MAX_RANK) if subject.all_prominent(name) else 1
        for rank in range(1, last_rank + 1):
            for side in sides:
                ask = subject.pick(POINT_OR_BOX, name, side, rank)
                yield ask, Query(ask=ask, name=name, position=Position(side=side, rank=rank))
