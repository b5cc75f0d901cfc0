import json
from dataclasses import replace

import pytest

from groundmill.evaluation.harness.inference import Interviewer
from groundmill.evaluation.harness.models import saved_model
from groundmill.evaluation.harness.options import Protocol
from groundmill.evaluation.harness.registry import load_benchmark
from groundmill.evaluation.harness.scoring import evaluate_on
from groundmill.executor import INLINE
from groundmill.lake.commits import Lake
from groundmill.records.geometry import centre
from groundmill.settings.schema import Settings
from groundmill.settings.workspace import Workspace
from groundmill.training.verdict import Match, Verdict, add_to_report
from groundmill.util.html import write_page
from tests.support.evaluations import SIZE, SUBSETS, target_box, write_pointing_benchmark

QUESTIONS = 40


@pytest.fixture
def evaluated(tmp_path):
    """A model's evaluation, from the numbers of the questions that it gets right."""
    workspace = Workspace(tmp_path, Settings())
    benchmark = load_benchmark(
        "roboafford", str(write_pointing_benchmark(tmp_path / "b", QUESTIONS)), workspace, "xy_unit"
    )

    def evaluate(right):
        with (path := tmp_path / "replies.jsonl").open("w") as file:
            for number, question in enumerate(benchmark.questions):
                x, y = centre(target_box(number if number in right else (number + 1) % QUESTIONS))
                reply = f"<b>[({x / SIZE[0]:.3f}, {y / SIZE[1]:.3f})]"
                print(json.dumps({"id": question.question_id, "answer": reply}), file=file)
        return evaluate_on(Interviewer(Lake.of(workspace), INLINE, 8), saved_model(path), benchmark, Protocol())

    return evaluate


def outcomes(match):
    return {each.family: (round(each.difference.value), each.outcome) for each in match.differences()}


def test_a_gain_in_one_family_and_a_loss_in_another_are_told_apart(evaluated):
    evens, odds = evaluated(range(0, QUESTIONS, 2)), evaluated(range(1, QUESTIONS, 2))
    expected = {"": (0, "no clear difference"), SUBSETS[0]: (100, "better"), SUBSETS[1]: (-100, "worse")}
    assert outcomes(Match(evens, odds)) == expected
    changes = list(Match(evens, odds).changes())
    assert [(each.is_gain, int(each.prompt.split()[2][:-1]) % 2) for each in changes] == [(True, 0)] * 3 + [
        (False, 1)
    ] * 3
    assert all(each.images[0] != each.images[1] for each in changes)


def test_a_higher_score_is_worse_where_it_is_a_distance(evaluated):
    ours = evaluated(range(30))
    as_distances = replace(ours, result=ours.result.model_copy(update={"lower_is_better": True}))
    assert outcomes(Match(as_distances, evaluated(range(5))))[""][1] == "worse"


def test_one_more_right_answer_is_no_clear_difference(evaluated):
    assert outcomes(Match(evaluated(range(21)), evaluated(range(20))))[""] == (2, "no clear difference")


def test_what_the_earlier_model_trained_on_does_not_count(evaluated):
    ours, earlier = evaluated(()), evaluated(range(30))
    assert outcomes(Match(ours, earlier))[""] == (-75, "worse")
    match = Match(ours, earlier, {row.scene for row in ours.rows[:30]})
    assert (outcomes(match)[""], list(match.changes())) == ((0, "no clear difference"), [])


def test_the_report_shows_the_latest_verdict_with_its_examples(evaluated, tmp_path, page):
    write_page(report := tmp_path / "report.html", "util/page.html.jinja", title="Release")
    match = Match(evaluated(range(2, QUESTIONS)), evaluated(range(5)))
    add_to_report(report, Verdict(training_id="r/1"), [])
    verdict = Verdict(training_id="r/2", against="r@1", differences=list(match.differences()))
    add_to_report(report, verdict, list(match.changes()))
    page.goto(report.as_uri())
    assert "Against the model of r@1: better on roboafford." in page.locator("#verdict").inner_text()
    assert [page.locator(f"#{each} img").count() for each in ("gained", "lost")] == [6, 4]
    assert page.locator("#lost figcaption").first.text_content().startswith("Before: <b>[(")
