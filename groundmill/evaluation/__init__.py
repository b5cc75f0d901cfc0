"""How good a model is: benchmarks, and the harness that runs them. How right labels are belongs to `quality`."""

from typing import Any


def score_answer(benchmark: str, answer: str, convention: str | None, **truth: Any) -> dict[str, float]:
    """One reply, by a public benchmark's official parser and rule: see docs/reference/benchmarks.md.

    `truth` takes `mask` (uint8, height x width), `image_size` (width, height), `category`, `count`, `truth`, `polygon`,
    `box` and `trajectory`. `convention` chooses among the parsers of a benchmark that has several.
    """
    from groundmill.evaluation.benchmarks.public.rules import score_one

    return score_one(benchmark, answer, convention, truth)
