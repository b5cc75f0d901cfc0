"""Whether the model trained on a release beats the one trained on its previous version."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import BaseModel

from groundmill.evaluation.benchmarks.held_out import RULE as HELD_OUT_RULE
from groundmill.evaluation.harness.report import drawn_reply
from groundmill.evaluation.harness.results import Comparison, Estimate, Evaluated, Result, compare, scored
from groundmill.lake.tables import ScoredReply
from groundmill.util.atomic import atomic_file
from groundmill.util.hashing import digest
from groundmill.util.html import render

EXAMPLES_EACH_WAY = 3  # for a benchmark
HEADER = ("Benchmark", "Family", "Questions", "Difference (95% interval)", "Verdict")
_START, _END = "<!-- verdict -->", "<!-- end of verdict -->"


class Difference(BaseModel):
    benchmark: str
    family: str  # or another benchmark's own subset. Blank for the whole.
    difference: Estimate  # paired
    outcome: str


class Verdict(BaseModel):
    training_id: str
    against: str | None = None  # NAME@VERSION. None where no earlier version has a model.
    differences: list[Difference] = []
    notes: list[str] = []

    def headline(self) -> str:
        if not self.against:
            return "No earlier version of this release has a model to compare with."
        wholes = [f"{each.outcome} on {each.benchmark}" for each in self.differences if not each.family]
        return f"Against the model of {self.against}: {'; '.join(wholes) or 'no question could be compared'}."

    def rows(self) -> list[tuple[str, ...]]:
        """For a table under `HEADER`."""
        return [
            (
                each.benchmark,
                each.family or "all",
                f"{each.difference.questions:,}",
                each.difference.shown(1 if abs(each.difference.value) >= 1 else 3, "+"),
                each.outcome,
            )
            for each in self.differences
        ]


@dataclass(frozen=True)
class Change:
    """A question that one of the two models does better on."""

    benchmark: str
    is_gain: bool
    prompt: str
    truth: str
    replies: tuple[str, str]  # the earlier model's, and then this one's
    images: tuple[Sequence[str], Sequence[str]]  # with those drawn, as data URLs


@dataclass(frozen=True)
class Match:
    """Both models on one benchmark."""

    ours: Evaluated
    earlier: Evaluated
    trained_on: Collection[str] = ()  # scenes that the earlier model has seen, which do not count

    def _rows(self) -> list[ScoredReply]:
        rows = [row for row in scored(self.ours.rows, self.ours.result) if row.scene not in self.trained_on]
        is_by_template = self.ours.result.rule.startswith(HELD_OUT_RULE)
        return [replace(row, subset=row.subset.partition(".")[0]) for row in rows] if is_by_template else rows

    def differences(self) -> Iterator[Difference]:
        result = self.ours.result
        paired: Comparison | None = compare(Evaluated(result, self._rows()), self.earlier)
        for family, each in ({"": paired.difference} | paired.subsets if paired else {}).items():
            yield Difference(benchmark=result.benchmark, family=family, difference=each, outcome=_outcome(each, result))

    def changes(self) -> Iterator[Change]:
        """Drawn at random, so that they show what is typical."""
        result, benchmark = self.ours.result, self.ours.benchmark
        assert benchmark
        questions = {each.question_id: each for each in benchmark.questions}
        theirs = {row.item: row for row in scored(self.earlier.rows, result) if not row.failure}
        rows = sorted(
            (row for row in self._rows() if row.item in theirs and not row.failure), key=lambda r: digest(r.item)
        )
        for is_gain in (True, False):
            pairs = [(theirs[row.item], row) for row in rows]
            ordered = [pair for pair in pairs if _merit(pair[is_gain], result) > _merit(pair[not is_gain], result)]
            for before, now in ordered[:EXAMPLES_EACH_WAY]:
                truth = benchmark.illustrate(question := questions[now.question_id])
                was, has_become = (
                    drawn_reply(question, truth, e.scores[now.question_id]) for e in (self.earlier, self.ours)
                )
                replies = before.reply or "", now.reply or ""
                yield Change(result.benchmark, is_gain, question.prompt, truth.text, replies, (was, has_become))


def _merit(row: ScoredReply, result: Result) -> float:
    return sum(row.metrics.get(name, 0) for name in result.headline) * (-1 if result.lower_is_better else 1)


def _outcome(difference: Estimate, result: Result) -> str:
    if not difference.interval or difference.interval[0] <= 0 <= difference.interval[1]:
        return "no clear difference"
    return "better" if (difference.value > 0) != result.lower_is_better else "worse"


def add_to_report(report: Path, verdict: Verdict, changes: Sequence[Change]) -> None:
    """Under the title of a release's report, in place of any earlier verdict. The rest of the page stays as it is."""
    section = render("training/verdict.html.jinja", verdict=verdict, header=HEADER, changes=changes)
    page = re.sub(f"{_START}.*?{_END}", "", report.read_text(encoding="utf-8"), flags=re.DOTALL)
    with atomic_file(report) as draft:
        with_verdict = page.replace("</h1>", f"</h1>{_START}{section}{_END}", 1)
        draft.write_text(with_verdict, encoding="utf-8", errors="backslashreplace")
