"""An object picked by a dataset's own description of it, which may match nothing."""

from groundmill.qa_templates.base import POINT_OR_BOX, Proposals, Subject
from groundmill.scoring.queries import Query


def propose(subject: Subject) -> Proposals:
    for row in subject.view.scene.expressions:
        if row.frame_id == subject.view.frame.frame_id:
            yield "box_or_none", Query(ask="box_or_none", expression=row.text)
            for ask in POINT_OR_BOX if row.object_ids else ():
                yield ask, Query(ask=ask, expression=row.text)
