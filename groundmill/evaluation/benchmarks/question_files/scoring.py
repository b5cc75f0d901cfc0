"""Question files as benchmarks, including the two metrics that look at more than one reply."""

import functools
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace

from groundmill.evaluation.benchmark import Benchmark, Illustration, Mark, Question
from groundmill.evaluation.benchmarks.question_files.judge import JUDGED_METRICS, judge_prompt, read_verdict
from groundmill.evaluation.benchmarks.question_files.metrics import BLEU_ORDERS, METRICS, Truth


@dataclass(kw_only=True)
class QuestionFile(Benchmark):
    def mark(self, question: Question, reply: str) -> Mark:
        truth: Truth = question.truth
        if (scores := METRICS[truth.metric].score(truth, reply)) is not None:
            return Mark(scores)
        parts = [f"bleu_{order}" for order in BLEU_ORDERS] if truth.metric == "bleu" else []
        return Mark(dict.fromkeys(["score", *parts], 0.0), parsed=False)

    def illustrate(self, question: Question) -> Illustration:
        truth: Truth = question.truth
        if truth.metric == "f1-3d":
            return Illustration(", ".join(str(list(box)) for box in truth.targets) or "none")
        return Illustration(" | ".join(truth.answers))

    def questions_for_judge(self, replies: Mapping[str, str]) -> list[Question]:
        return [
            replace(each, prompt=judge_prompt(each.truth, replies[each.question_id]), media=())
            for each in self.questions
            if each.truth.metric in JUDGED_METRICS and each.question_id in replies
        ]

    def mark_all(self, replies: Mapping[str, str], verdicts: Mapping[str, str]) -> dict[str, Mark]:
        marks = super().mark_all(replies, verdicts)
        for each in self.questions:
            if each.truth.metric in JUDGED_METRICS and marks[each.question_id].parsed:
                if (score := read_verdict(each.truth, verdicts.get(each.question_id, ""))) is None:
                    marks[each.question_id] = self.mark_unanswered(each)
                else:
                    marks[each.question_id] = Mark({"score": score})
        return marks


@dataclass(kw_only=True)
class FramedQuestionFile(QuestionFile):
    """MAPLM's rule: a frame, which is a group, is right only if all its questions are."""

    headline: tuple[str, ...] = ("question_accuracy", "frame_accuracy")

    def __post_init__(self) -> None:
        # A frame spans subsets, so a subset has no frame accuracy. Its question accuracy is a metric of its own.
        self._subsets = {each.question_id: each.subset for each in self.questions}
        self.questions = [replace(each, subset="") for each in self.questions]
        self._frames: dict[str, list[str]] = defaultdict(list)
        for each in self.questions:
            self._frames[each.group].append(each.question_id)

    def mark(self, question: Question, reply: str) -> Mark:
        mark, subset = super().mark(question, reply), self._subsets[question.question_id]
        names = ["question_accuracy", *([f"question_accuracy/{subset}"] if subset else [])]
        return Mark(dict.fromkeys(names, mark.metrics["score"]), mark.parsed)

    def mark_all(self, replies: Mapping[str, str], verdicts: Mapping[str, str]) -> dict[str, Mark]:
        marks = super().mark_all(replies, verdicts)
        for ids in self._frames.values():
            # One question carries it, so that every frame weighs the same.
            marks[ids[0]].metrics["frame_accuracy"] = min(marks[each].metrics["question_accuracy"] for each in ids)
        return marks


@dataclass(kw_only=True)
class EstimateFile(QuestionFile):
    """A reply with no number costs the file's largest answer, or the run's worst error if that is more."""

    headline: tuple[str, ...] = ("absolute_error",)
    is_error: bool = True

    @functools.cached_property
    def _largest_answer(self) -> float:
        return max(abs(float(answer)) for each in self.questions for answer in each.truth.answers) or 1.0

    def mark(self, question: Question, reply: str) -> Mark:
        mark = super().mark(question, reply)
        return mark if mark.parsed else Mark({"absolute_error": self._largest_answer}, parsed=False)

    def mark_all(self, replies: Mapping[str, str], verdicts: Mapping[str, str]) -> dict[str, Mark]:
        marks = super().mark_all(replies, verdicts)
        worst = max((mark.metrics["absolute_error"] for mark in marks.values()), default=0.0)
        penalty = {"absolute_error": worst}
        return {key: mark if mark.parsed else replace(mark, metrics=penalty) for key, mark in marks.items()}
