"""The public interface for writing a question family of your own. docs/guides/own-questions.md has an example."""

from groundmill.qa_templates.base import Subject
from groundmill.scoring.queries import Part, Position, Query, Referent, Relation

__all__ = ["Part", "Position", "Query", "Referent", "Relation", "Subject"]
