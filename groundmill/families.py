"""The public interface for a question family or an ask of your own. docs/guides/own-questions.md has examples."""

from groundmill.qa_templates.base import Subject
from groundmill.qa_templates.options import box_options, name_options
from groundmill.scoring.asks import Ask
from groundmill.scoring.asks.choice import NOTHING
from groundmill.scoring.context import Truth, Unknown
from groundmill.scoring.queries import Option, Part, Position, Query, Referent, Relation
from groundmill.scoring.referents import mark_of, matches

__all__ = [
    "NOTHING", "Ask", "Option", "Part", "Position", "Query", "Referent", "Relation", "Subject", "Truth", "Unknown",
    "box_options", "mark_of", "matches", "name_options",
]  # fmt: skip
