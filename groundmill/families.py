"""The public interface for a question family or an ask of your own. docs/guides/own-questions.md has examples."""

from groundmill.qa_templates.base import Subject
from groundmill.scoring.asks import Ask
from groundmill.scoring.context import Truth, Unknown
from groundmill.scoring.queries import Part, Position, Query, Referent, Relation
from groundmill.scoring.referents import matches

__all__ = ["Ask", "Part", "Position", "Query", "Referent", "Relation", "Subject", "Truth", "Unknown", "matches"]
