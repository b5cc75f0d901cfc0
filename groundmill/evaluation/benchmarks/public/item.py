"""A benchmark's question as its data gives it, before a convention is chosen."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from groundmill.evaluation.benchmarks.public.images import BenchmarkImage
from groundmill.evaluation.benchmarks.public.rules import Truth
from groundmill.records.geometry import Point


@dataclass(frozen=True)
class Item:
    question_id: str
    subset: str
    official_prompt: str
    image: BenchmarkImage
    mask: BenchmarkImage | None = None
    truth: Truth = field(default_factory=Truth)
    # Only where the answer has coordinates: their form, and the prompt without the sentences on how to write them.
    form: str = ""
    bare_prompt: str = ""
    given: Sequence[Point] = ()  # in pixels
