"""Benchmarks given as a JSON Lines file of questions. docs/reference/benchmarks.md describes the format."""

from pathlib import Path

from groundmill.errors import BadInput, Unreadable
from groundmill.evaluation.benchmark import DEFAULT_MAX_TOKENS, Benchmark, Question
from groundmill.evaluation.benchmarks.ace_suite import OWN_QUESTION_FILE, SUITE, ByQuestionFile, MetricName
from groundmill.evaluation.benchmarks.question_files import scoring
from groundmill.evaluation.benchmarks.question_files.lines import LineReader
from groundmill.evaluation.benchmarks.question_files.metrics import METRICS
from groundmill.util.text_files import parse_json, read_text

RULE_VERSION = 1
_PROBLEMS_SHOWN = 10
# Their scores are not plain means of 0..1, so they mix with no other metric.
_WHOLE_FILE_METRICS: dict[str, type[scoring.QuestionFile]] = {
    "frame-accuracy": scoring.FramedQuestionFile,
    "absolute-error": scoring.EstimateFile,
}
_DEPARTURES = {
    "lingoqa": "Published scores come from Lingo-Judge, a classifier that is not run here, and are not comparable.",
    "openeqa": "The judge's prompt is groundmill's own, not OpenEQA's.",
    "avi-math": "The answer is extracted by rule, where the official protocol has a second stage for it.",
}


def load_question_file(name: str | None, path: str) -> Benchmark:
    """`name` is a benchmark of the suite, or None for the user's own questions."""
    by_file = {key: each for key, each in SUITE.items() if isinstance(each, ByQuestionFile)}
    if not (entry := by_file.get(name or "")) and name is not None:
        names = ", ".join([*by_file, OWN_QUESTION_FILE])
        raise BadInput(f"{name} does not run from a question file. These do: {names}.")
    questions = _read_questions(Path(path).expanduser(), entry.metric if entry else None)
    metrics: list[MetricName] = list(dict.fromkeys(each.truth.metric for each in questions))
    # The user's own file gets the room that the suite gives to its metrics.
    alike = [each.max_tokens for each in by_file.values() if each.metric in metrics]
    return _WHOLE_FILE_METRICS.get(metrics[0], scoring.QuestionFile)(
        name=name or OWN_QUESTION_FILE,
        rule=f"{'; '.join(METRICS[metric].rule for metric in sorted(metrics))} (question file v{RULE_VERSION})",
        questions=questions,
        convention="none",
        truth_origin="published" if entry else "dataset",
        max_tokens=entry.max_tokens if entry else max(alike, default=DEFAULT_MAX_TOKENS),
        notes=_notes(name, entry, metrics, len(questions)),
    )


def _notes(name: str | None, entry: ByQuestionFile | None, metrics: list[MetricName], count: int) -> list[str]:
    notes = [_DEPARTURES[name]] if name in _DEPARTURES else []
    if entry and entry.published_questions not in (None, count):
        notes.append(f"The file has {count:,} questions; ACE-Brain-0 used {entry.published_questions:,}.")
    if entry and metrics != [entry.metric]:
        notes.append(f"Lines of the file name another metric than {entry.title}'s own, {entry.metric}.")
    if scoring.JUDGED_METRICS.intersection(metrics):
        notes.append("A judge model scores the replies. Compare only scores from the same judge.")
    if "absolute-error" in metrics:
        notes.append(
            "A reply with no number costs the file's largest answer, or the run's worst error if that is more."
        )
    return notes


def _read_questions(path: Path, default_metric: MetricName | None) -> list[Question]:
    reader = LineReader(path.absolute().parent, default_metric)
    questions: list[Question] = []
    line_of_id: dict[str, int] = {}
    problems = []
    for number, line in enumerate(_lines(path), start=1):
        if not line.strip():
            continue
        try:
            question = reader.question(parse_json(line, "it"))
            if (earlier := line_of_id.setdefault(question.question_id, number)) != number:
                raise ValueError(f"id {question.question_id!r} is already on line {earlier}")
            metrics = {each.truth.metric for each in (question, *questions[:1])}
            if len(metrics) > 1 and metrics & _WHOLE_FILE_METRICS.keys():
                raise ValueError(f"{' and '.join(sorted(metrics))} cannot share a file")
            questions.append(question)
        except (ValueError, OSError, Unreadable) as error:
            problems.append(f"line {number}: {error}")
    if problems:
        more = [f"and {len(problems) - _PROBLEMS_SHOWN:,} more"] if len(problems) > _PROBLEMS_SHOWN else []
        raise BadInput("\n  ".join([f"{path} cannot be used:", *problems[:_PROBLEMS_SHOWN], *more]))
    if not questions:
        raise BadInput(f"{path} holds no questions.")
    return questions


def _lines(path: Path) -> list[str]:
    try:
        text = read_text(path)
    except OSError as error:
        raise BadInput(f"{path} cannot be read as a question file ({error.strerror}).") from error
    if text.lstrip().startswith("["):
        raise BadInput(f"{path} is a JSON list. A question file is JSON Lines: one object on each line.")
    # Not splitlines, which also breaks at characters that JSON allows in a string. Joined files keep their BOMs.
    return [line.removeprefix("\ufeff") for line in text.split("\n")]
