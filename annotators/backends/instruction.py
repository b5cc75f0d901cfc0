"""No model: the vocabulary is the instruction's nouns and the user's list, which the stage adds for every lister."""

from collections.abc import Sequence

from groundmill.annotators.interfaces import Lister
from groundmill.records.labels import Frame, Term


class InstructionOnly(Lister):
    name = "instruction"
    needs_actor = False

    def list_objects(self, frames: Sequence[Frame]) -> list[Term]:
        return []
