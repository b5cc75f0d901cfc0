"""One model on one benchmark: from its questions to a result in the lake."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace

from groundmill.errors import BadInput
from groundmill.evaluation.benchmark import Benchmark, Question, Score
from groundmill.evaluation.harness.inference import Interviewer, Sampling
from groundmill.evaluation.harness.models import BASELINES, EvalModel
from groundmill.evaluation.harness.options import Protocol
from groundmill.evaluation.harness.results import Evaluated, Result, fill_in_scores
from groundmill.evaluation.harness.saved_replies import baseline_reply, read_saved_replies
from groundmill.evaluation.harness.store import record, storable
from groundmill.lake.tables import ScoredReply
from groundmill.models.vlm import Response
from groundmill.util.hashing import digest

_JUDGING = Sampling(temperature=0, max_tokens=32, seed=0)


def needs_judge(benchmark: Benchmark) -> bool:
    return bool(benchmark.questions_for_judge({each.question_id: "a reply" for each in benchmark.questions}))


def evaluate_on(
    interviewer: Interviewer, model: EvalModel, whole: Benchmark, protocol: Protocol, judge: EvalModel | None = None
) -> Evaluated:
    benchmark = _limited(whole, protocol)
    model, judge = interviewer.with_precision(model), judge and interviewer.with_precision(judge)
    sampling = Sampling(protocol.temperature, protocol.max_tokens or benchmark.max_tokens, protocol.seed)
    is_asked = not model.answers and model.name not in BASELINES
    if is_asked:
        asked = with_wrong_images(benchmark.questions, protocol.seed) if protocol.wrong_images else benchmark.questions
        responses = interviewer.responses(model, benchmark.name, asked, sampling)
    else:
        responses = _responses_at_hand(model, whole, protocol.seed)
    responses = {each.question_id: responses[each.question_id] for each in benchmark.questions}
    replies = {question_id: each.text for question_id, each in responses.items() if each.text is not None}
    to_judge = benchmark.questions_for_judge(replies) if judge else []
    judged = interviewer.responses(judge, f"{benchmark.name} (judge)", to_judge, _JUDGING) if judge else {}
    scores = benchmark.score_all(replies, {key: each.text for key, each in judged.items() if each.text is not None})
    rows = [_row(each, responses[each.question_id], scores, benchmark) for each in benchmark.questions]
    failures = Counter(row.failure for row in rows if row.failure)
    result = Result(
        model=model.name,
        revision=model.revision,
        benchmark=benchmark.name,
        rule=benchmark.rule,
        convention=benchmark.convention,
        truth=benchmark.truth_origin,
        **(vars(sampling) if is_asked else {}),
        precision=model.precision,
        image_splitting=model.image_splitting,
        wrong_images=protocol.wrong_images and is_asked,
        judge=judge.name if judge and to_judge else None,
        score=None,
        lower_is_better=benchmark.is_error,
        headline=benchmark.headline,
        questions=len(rows),
        left_out=len(whole.questions) - len(rows),
        unanswered=failures.total(),
        unparsable=sum(score.answered and not score.parsed for score in scores.values()),
        cut_off=sum(not each.finished for each in responses.values() if each.text is not None),
        notes=benchmark.notes + [f"{count:,} unanswered: {why}" for why, count in failures.most_common(5)],
    )
    if result.unanswered < result.questions:
        fill_in_scores(result, rows)
    evaluated = Evaluated(result, rows, benchmark, scores)
    record(interviewer.lake, evaluated)
    return evaluated


def _limited(benchmark: Benchmark, protocol: Protocol) -> Benchmark:
    """A draw, since a benchmark's first questions are usually all of one subset."""
    if protocol.limit is None:
        return benchmark
    drawn = sorted((each.question_id for each in benchmark.questions), key=lambda each: digest("limit", each))
    kept = set(drawn[: protocol.limit])
    return replace(benchmark, questions=[each for each in benchmark.questions if each.question_id in kept])


def _responses_at_hand(model: EvalModel, benchmark: Benchmark, seed: int) -> dict[str, Response]:
    if not model.answers:
        return {each.question_id: Response(baseline_reply(model.name, each, seed)) for each in benchmark.questions}
    saved = {key: Response(reply) for key, reply in read_saved_replies(model.answers, benchmark.questions).items()}
    missing = Response(None, failure="the file has no reply")
    return {each.question_id: saved.get(each.question_id, missing) for each in benchmark.questions}


def _row(question: Question, response: Response, scores: Mapping[str, Score], benchmark: Benchmark) -> ScoredReply:
    asks = question.prompt if benchmark.convention == "none" else question.asks
    score = scores[question.question_id]
    return ScoredReply(
        evaluation_id="",
        question_id=question.question_id,
        item=digest(question.question_id, [each.digest() for each in question.media], asks),
        subset=question.subset,
        scene=question.group,
        reply=storable(response.text),
        failure=None if score.answered else response.failure or "the judge gave no verdict that could be read",
        parsed=score.parsed,
        metrics={name: float(value) for name, value in score.metrics.items()},
    )


def with_wrong_images(questions: Sequence[Question], seed: int) -> list[Question]:
    """Each takes the images of another scene, from its own subset where there is one, so that they look plausible."""
    alike = _donors(questions, lambda each: (each.subset, len(each.media)), seed)
    anywhere = _donors(questions, lambda each: bool(each.media), seed)
    swapped = []
    for each in questions:
        if not (donor := alike.get(each.question_id) or anywhere.get(each.question_id)):
            raise BadInput("The wrong-image control needs questions about at least two images or episodes.")
        swapped.append(replace(each, media=donor.media))
    return swapped


def _donors(questions: Sequence[Question], kind_of: Callable[[Question], Hashable], seed: int) -> dict[str, Question]:
    by_kind: dict[Hashable, dict[str, list[Question]]] = defaultdict(lambda: defaultdict(list))
    for each in questions:
        by_kind[kind_of(each)][each.group].append(each)
    donors: dict[str, Question] = {}
    for groups in by_kind.values():
        ring = sorted(groups, key=lambda group: digest(seed, group))
        for group, following in zip(ring, ring[1:] + ring[:1], strict=True):
            if following != group:
                donors |= {each.question_id: groups[following][0] for each in groups[group]}
    return donors
