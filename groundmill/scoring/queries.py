"""A query says what a question asks, with no object ids in it. Its ask finds its truth in a scene."""

import functools
import string
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

Side = Literal["left", "right", "top", "bottom", "near", "far"]
# Places take the first three and the last two. Objects take all but the last two.
RelationKind = Literal[
    "left_of", "right_of", "between", "above", "below", "inside", "closest_to", "nearer_than", "further_than",
    "in_front_of", "behind",
]  # fmt: skip
MAX_OPTIONS = 6
LETTERS = string.ascii_uppercase[:MAX_OPTIONS]


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Position(_Frozen):
    side: Side
    rank: int = Field(default=1, ge=1, le=5)  # 1 is nearest that side


class MarkedBox(_Frozen):
    """A box that the question itself gives, in answer coordinates."""

    box: tuple[int, int, int, int]
    image: int = Field(default=0, ge=0)  # which of the sample's images


class Relation(_Frozen):
    kind: RelationKind
    reference: "Referent"
    other: "Referent | None" = None  # the far side of `between`

    @model_validator(mode="after")
    def _between_takes_two(self) -> Self:
        if (self.kind == "between") != (self.other is not None):
            raise ValueError("`between`, and no other relation, takes `other`")
        return self

    @property
    def referents(self) -> tuple["Referent", ...]:
        return (self.reference, self.other) if self.other else (self.reference,)


class Part(_Frozen):
    of: "Referent"
    name: str | None = None
    action: str | None = None  # a key of `actions` in affordances.yaml

    @model_validator(mode="after")
    def _name_or_action(self) -> Self:
        if (self.name is None) == (self.action is None):
            raise ValueError("a part takes a name or an action")
        return self


class Referent(_Frozen):
    """Describes objects: by a name and whatever narrows it down, or in one of the other ways."""

    name: str | None = None  # a label, verbatim
    attribute: str | None = None
    relation: Relation | None = None
    position: Position | None = None
    size: Literal["largest", "smallest"] | None = None

    mark: MarkedBox | None = None  # with a name, the question says that too
    function: str | None = None  # a key of `functions` in affordances.yaml
    role: Literal["moved", "receiver"] | None = None  # in the query's `task`
    part: Part | None = None
    touched_by: str | None = None  # "gripper", or a hand's label
    expression: str | None = None  # a dataset's own words

    @property
    def refers(self) -> bool:
        return any((self.name, self.mark, self.function, self.role, self.part, self.touched_by, self.expression))

    @property
    def picks_one(self) -> bool:
        return bool(self.position or self.size or (self.relation and self.relation.kind == "closest_to"))

    def referents(self) -> list["Referent"]:
        """Itself, and every other that its description leans on."""
        relations = (self.relation, getattr(self, "where", None))
        inner = [each for relation in relations if relation for each in relation.referents]
        inner += filter(None, (self.part and self.part.of, getattr(self, "other", None)))
        return [self, *(each for other in inner for each in other.referents())]

    @model_validator(mode="after")
    def _one_way_to_refer(self) -> Self:
        narrowing = [self.attribute, self.relation, self.position, self.size]
        ways = [self.name or self.mark, self.function, self.role, self.part, self.touched_by, self.expression]
        if sum(map(bool, ways)) > 1 or (any(narrowing) and (self.mark or not self.name)):
            raise ValueError("refer in one way only; attribute, relation, position and size go with a bare name")
        if sum(map(bool, (self.position, self.size, self.relation and self.relation.kind == "closest_to"))) > 1:
            raise ValueError("position, size and closest_to each pick one object, so give one of them")
        return self


class Option(_Frozen):
    """One choice of a multiple-choice question: an object's name, its box, or the words of an answer."""

    name: str | None = None
    mark: MarkedBox | None = None
    text: str | None = None

    @model_validator(mode="after")
    def _one_of_the_three(self) -> Self:
        if sum(map(bool, (self.name, self.mark, self.text))) != 1:
            raise ValueError("an option takes one of name, mark and text")
        return self


class Query(Referent):
    ask: str  # the name of an `Ask`
    # For `holds`, what is claimed of the referent. For a free spot, a placement or `fits`, where to look.
    where: Relation | None = None
    task: str | None = None  # the frame's instruction, where the question quotes it
    arm: str | None = None  # these two choose a path: the gripper's or, with the role `moved`, the carried object's
    until: Literal["grasp", "release", "end"] | None = None
    said: str | None = None  # a dataset's own question, and its conversation and turn
    said_at: tuple[int, int] | None = None
    other: Referent | None = None  # for an ask that compares the referent with another
    options: tuple[Option, ...] | None = Field(default=None, min_length=2, max_length=MAX_OPTIONS)  # as shown

    @model_validator(mode="after")
    def _a_role_is_in_a_task(self) -> Self:
        if self.role and not self.task:
            raise ValueError("a role needs the `task`")
        return self

    def without_options(self) -> "Query":
        return self.model_copy(update={"options": None})

    def ranks_of_boxes(self) -> tuple[int, ...]:
        """Each option's place from the top of the image, if the question is only a choice between boxes.

        A guesser can go by that: on a table, the lower box is nearly always the nearer.
        """
        bottoms = [each.mark.box[3] for each in self.options or () if each.mark]
        if len(bottoms) < len(self.options or ()) or self.without_options() != Query(ask=self.ask):
            return ()
        return tuple(sum(other < bottom for other in bottoms) for bottom in bottoms)

    def marks(self) -> list[MarkedBox]:
        """Every box that the question gives."""
        holders: list[Referent | Option] = [*self.referents(), *(self.options or ())]
        return [each.mark for each in holders if each.mark]

    def to_json(self) -> str:
        return self.model_dump_json(exclude_none=True)


Relation.model_rebuild()
Part.model_rebuild()


@functools.lru_cache(maxsize=4096)  # the same few queries are asked of many frames
def query_from(text: str) -> Query:
    return Query.model_validate_json(text)
