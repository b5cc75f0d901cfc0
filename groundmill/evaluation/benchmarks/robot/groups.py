"""The paper's 14 scoring groups, and which of them a question counts towards."""

from groundmill.evaluation.answer_key import AnswerKey
from groundmill.records.geometry import area

GROUPS = (
    *("name_point", "box_iou_0.5", "box_iou_0.75", "attribute", "position_or_relation", "task_role", "placement"),
    *("spatial_yes_no", "every_instance", "existence", "attribute_existence", "counting", "small_objects"),
    "cross_view",
)
# A kind of question is named as its group is, but for this one, which feeds two.
BOX = "box"
BOX_IOUS = {"box_iou_0.5": 0.5, "box_iou_0.75": 0.75}
MAX_SMALL_SHARE = 0.005  # of the image, for the object's box

_KIND_OF_TEMPLATE = {
    "category.point": "name_point",
    "attribute.point": "attribute",
    "position.point": "position_or_relation",
    "relation.point": "position_or_relation",
    "task_role.point": "task_role",
    **dict.fromkeys(("category.box", "attribute.box", "position.box", "relation.box", "task_role.box"), BOX),
    "destination.point": "placement",
    "free_space.point": "placement",
    "spatial_yes_no.yes_no": "spatial_yes_no",
    "every_instance.points": "every_instance",
    "existence.point_or_none": "existence",
    "attribute_existence.point_or_none": "attribute_existence",
    "count.number": "counting",
    "cross_view.point": "cross_view",
    "cross_view.box": "cross_view",
}
TEMPLATES = frozenset(_KIND_OF_TEMPLATE)
FAMILIES = tuple(dict.fromkeys(template.partition(".")[0] for template in _KIND_OF_TEMPLATE))


def kind_of(template: str, key: AnswerKey) -> str:
    is_small = template == "category.point" and area(key.targets[0].box) < MAX_SMALL_SHARE * key.size[0] * key.size[1]
    return "small_objects" if is_small else _KIND_OF_TEMPLATE[template]


def groups_of(kind: str) -> tuple[str, ...]:
    return tuple(BOX_IOUS) if kind == BOX else (kind,)
