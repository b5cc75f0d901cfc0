from groundmill.qa_templates import category
from groundmill.qa_templates.base import NameCounts, Subject
from groundmill.scoring.context import SceneView
from tests.support.builders import scene, thing


def test_a_table_is_boxed_but_never_pointed_at():
    evidence = scene(thing("dining table", (0, 0, 400, 200)), thing("cup", (20, 20, 60, 60)))
    proposals = category.propose(Subject(SceneView(evidence, evidence.frames), NameCounts(), ""))
    assert [(query.name, query.ask) for _, query in proposals] == [
        ("cup", "point"),
        ("cup", "box"),
        ("dining table", "box"),
    ]
