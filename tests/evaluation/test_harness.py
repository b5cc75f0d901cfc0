"""Asking, storing, scoring and comparing, in process. The models are behind a scripted server."""

import base64
import io
import json
import shutil
import sys

import pytest
from PIL import Image

from groundmill.errors import BadInput, ServerDown
from groundmill.evaluation.benchmark import Question
from groundmill.evaluation.benchmarks.public.loading import load_public
from groundmill.evaluation.benchmarks.robot import RobotGrounding
from groundmill.evaluation.harness import inference
from groundmill.imaging.masks import deepest_point
from groundmill.release.benchmark_names import AVG_7
from groundmill.scoring.judge import AnswerKey
from tests.planted_copies import encoded
from tests.support import public_benchmarks as public
from tests.support.evaluations import (
    ERQA,
    SUBSETS,
    evaluate,
    install_lmms_stand_in,
    looking,
    number_asked,
    served,
    write_pointing_benchmark,
)
from tests.support.scripted_server import completion, scripted_server


@pytest.fixture
def score(mill):
    data = write_pointing_benchmark(mill.folder / "data", 8)
    return lambda **request: evaluate(mill.folder, {"roboafford": data}, **request).results[0]


def test_the_papers_protocol_is_the_default_and_is_recorded(score, mill):
    with scripted_server(looking) as server:
        result = score(model=served(server))
    assert {(each["temperature"], each["max_tokens"]) for each in server.requests} == {(0.2, 128)}
    assert (result.score, result.questions, result.convention) == (100, 8, "xy_unit")
    assert {name: each.questions for name, each in result.subsets.items()} == dict.fromkeys(SUBSETS, 4)
    assert mill.sql("SELECT model, benchmark, score, questions FROM evaluations") == [
        ("openai:m", "roboafford", 100, 8)
    ]
    assert mill.sql("SELECT count(*), min(metrics['score']) FROM marks") == [(8, 1)]


def test_a_failed_call_and_an_unparsable_reply_are_wrong_and_only_the_first_is_asked_again(score, mill):
    faults = {0: (500, {}), 1: (200, completion("Somewhere.")), 2: (200, completion("[(0.", "length"))}
    with scripted_server(lambda request: faults.get(number_asked(request)) or looking(request)) as server:
        first = score(model=served(server))
        assert (first.unanswered, first.unparsable, first.cut_off) == (1, 2, 1)
        assert first.score == pytest.approx(100 * 5 / 8)
        faults.clear(), server.requests.clear()
        second = score(model=served(server))
    assert [number_asked(each) for each in server.requests] == [0]
    assert (second.score, second.unanswered) == (75, 0)
    assert mill.sql("SELECT count(*), count(reply) FROM replies") == [(8, 8)]


def test_a_server_that_keeps_failing_stops_the_run_and_the_replies_so_far_are_kept(score, mill, monkeypatch):
    monkeypatch.setattr(inference, "MAX_FAILURES_IN_A_ROW", 3)
    failing = scripted_server(lambda each: looking(each) if number_asked(each) < 2 else (503, {}))
    with failing as server, pytest.raises(ServerDown, match="3 requests in a row"):
        score(model=served(server))
    assert mill.sql("SELECT count(reply), count(failure) FROM replies") == [(2, 3)]
    assert mill.sql("SELECT count(*) FROM evaluations") == [(0,)]


@pytest.mark.parametrize("change", [{"temperature": 0}, {"seed": 1}, {"max_tokens": 9}, {"convention": "xy_1000"}])
def test_a_reply_is_not_reused_for_another_request(score, change):
    with scripted_server(looking) as server:
        score(model=served(server)), score(model=served(server), protocol=change)
    assert len(server.requests) == 16


def test_replies_are_scored_again_without_the_model(score, mill):
    with scripted_server(looking) as server:
        first = score(model=served(server))
    assert score(model={"name": "openai:m"}, rescore=True) == first
    shutil.copy(mill.folder / "data/masks/1.png", mill.folder / "data/masks/0.png")
    assert score(model={"name": "openai:m"}, rescore=True).score == 87.5
    with pytest.raises(BadInput, match="no reply of openai:other"):
        score(model={"name": "openai:other"}, rescore=True)


def test_a_model_that_looks_loses_everything_with_the_wrong_images_and_is_compared_in_pairs(score):
    with scripted_server(looking) as server:
        score(model=served(server))
        blind = score(model=served(server), protocol={"wrong_images": True}, against="openai:m")
    assert (blind.score, blind.wrong_images) == (0, True)
    assert blind.comparison.difference.value == -100
    assert blind.comparison.difference.interval == pytest.approx((-100, -35.1), abs=0.1)
    with pytest.raises(BadInput, match="evaluate it first"):
        score(model={"name": "baseline:centre"}, against="openai:other")


def test_only_the_same_questions_are_paired_and_a_whole_run_is_preferred(mill):
    def ask(question, **request):
        lines = [{"id": n, "question": f"{question} {n}?", "answer": "a", "metric": "exact-match"} for n in range(3)]
        (data := mill.folder / f"{question}.jsonl").write_text("\n".join(map(json.dumps, lines)))
        return evaluate(mill.folder, {"question-file": data}, **request).results[0]

    with scripted_server(lambda _: (200, completion("a"))) as server:
        ask("Who", model=served(server)), ask("Who", model=served(server), protocol={"limit": 1})
        assert ask("Who", model=served(server, "n"), against="openai:m").comparison.difference.questions == 3
        assert ask("Why", model=served(server, "n"), against="openai:m").comparison is None


def test_a_limit_takes_the_same_questions_each_time(score):
    with scripted_server(looking) as server:
        limited = score(model=served(server), protocol={"limit": 3})
        score(model=served(server), protocol={"limit": 5})
    assert (limited.questions, limited.left_out, len(server.requests)) == (3, 5, 5)


RIGHT = "[(0.05, 0.1)]"  # for question 0


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", json.dumps([RIGHT, *["no"] * 7])),
        ("a.json", json.dumps({"0": RIGHT} | dict.fromkeys("1234567", "no"))),
        ("a.json", json.dumps([{"answer": [[0.05, 0.1]]}] * 8, indent=1).encode("utf-8-sig")),
        (
            "a.jsonl",
            "\ufeff" + "\r\n\r\n".join(json.dumps({"question_id": n, "text": RIGHT}) for n in range(7, -1, -1)),
        ),
    ],
)
def test_saved_replies_as_people_save_them(score, mill, name, content):
    (mill.folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    result = score(answers=name)
    assert (result.score, result.unanswered, result.temperature) == (12.5, 0, None)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('"a"\n"b"', "2 replies with no ids, but there are 8"),
        ('{"id": 9, "reply": "a"}', "no question has the id '9'"),
        ('{"id": 1, "reply": "a"}\n{"id": "1", "reply": "a"}', "row 2: a second reply"),
        ('{"id": 1, "answer": "a", "text": "b"}', "put the model's text under `reply`"),
        ('{"id": 1,', "line 1 is not valid JSON"),
        ('{"image": "3.png", "reply": "a"}\n' * 8, "put the question's id"),
        ('{"idx": 1, "index": 2, "reply": "a"}', "put the question's id"),
        ("[" * 100 + "]" * 100, "nested more than 64"),
    ],
)
def test_unclear_saved_replies_are_refused(score, mill, content, message):
    (mill.folder / "a.jsonl").write_text(content)
    with pytest.raises(BadInput, match=message):
        score(answers="a.jsonl")


@pytest.mark.parametrize("column", ["ID", "idx", "Question ID", "questionId", "qid"])
def test_saved_replies_are_matched_by_their_id_however_its_column_is_spelt(score, mill, column):
    rows = [{column: number, "reply": "no" if number else RIGHT} for number in range(7, -1, -1)]
    (mill.folder / "a.json").write_text(json.dumps(rows))
    assert score(answers="a.json").score == 12.5


def test_missing_and_null_replies_count_as_wrong(score, mill):
    (mill.folder / "easy.json").write_text(json.dumps({"0": RIGHT, "1": None}))
    result = score(answers="easy.json")
    assert (result.score, result.unanswered, result.unparsable) == (12.5, 7, 0)
    assert [each.value for each in result.subsets.values()] == [0, 25]
    assert score(model={"name": "baseline:centre"}, against="easy.json").comparison.difference.questions == 8
    (mill.folder / "none.json").write_text(json.dumps({"0": None}))
    assert score(answers="none.json", against="easy.json").score is None


def test_no_reply_is_wrong_even_where_no_point_is_right():
    key = AnswerKey("point", (10, 10), may_decline=True, words="none")
    questions = [Question(name, "existence", name, "Point to a cup, if any.", (), key) for name in "ab"]
    benchmark = RobotGrounding(name="", rule="", questions=questions, convention="xy_1000", headline=("existence",))
    scores = benchmark.score_all({"a": "There is no cup."}, {}).values()
    assert [(score.metrics["existence"], score.metrics["correctly_declined"]) for score in scores] == [(1, 1), (0, 0)]


def test_a_damaged_image_counts_as_wrong_and_still_gives_a_report(mill):
    (mill.folder / "cut.jpg").write_bytes(encoded(Image.effect_noise((200, 200), 50))[:2000])
    lines = [{"id": n, "question": "?", "answer": "a", "metric": "exact-match"} for n in range(2)]
    lines[0]["images"] = ["cut.jpg"]
    (data := mill.folder / "q.jsonl").write_text("\n".join(map(json.dumps, lines)))
    with scripted_server(lambda _: (200, completion("a"))) as server:
        outcome = evaluate(mill.folder, {"question-file": data}, model=served(server))
    assert outcome.results[0].score == 50
    assert "Unanswered:" in outcome.report.read_text()


def test_half_of_a_surrogate_pair_in_a_reply_is_kept(score, mill):
    with scripted_server(lambda _: (200, completion("a\ud83d"))) as server:
        score(model=served(server))
    assert mill.sql("SELECT DISTINCT reply FROM replies") == [("a\\ud83d",)]


def test_avg_7_needs_every_question_of_all_seven(mill):
    count = {"data/test-00000-of-00001.parquet": [{"image": public.picture(), "question": "How many?", "answer": "3"}]}
    files = {name: files for name, _, _, _, files in reversed(public.POINTING)}
    files |= {"pixmo-count": count, "sharerobot-affordance": public.SHAREROBOT}
    mill.configure(evaluation={"benchmarks": {name: public.write(mill.folder / name, files[name]) for name in AVG_7}})
    with scripted_server(lambda each: (200, completion("3" if each["max_tokens"] == 1024 else "no"))) as server:
        whole = evaluate(mill.folder, {"avg-7": None}, model=served(server))
        six = evaluate(mill.folder, dict.fromkeys(AVG_7[:6]), model=served(server))
        limited = evaluate(mill.folder, {"avg-7": None}, model=served(server), protocol={"limit": 1})
    scores = {each.benchmark: each.score for each in whole.results}
    assert scores == pytest.approx(dict.fromkeys(AVG_7, 0) | {"pixmo-count": 100, "robospatial": 200 / 3})
    assert whole.avg_7.value == pytest.approx((100 + 200 / 3) / 7)
    assert (six.avg_7, limited.avg_7) == (None, None)


def test_a_judge_is_asked_once_and_a_verdict_that_cannot_be_read_earns_nothing(mill):
    lines = [{"id": n, "question": f"Which room is number {n}?", "answer": "kitchen"} for n in range(3)]
    (data := mill.folder / "q.jsonl").write_text("\n".join(map(json.dumps, lines)))

    def respond(request):
        verdict = next(v for n, v in enumerate(["5", "3", "Hmm"]) if f"number {n}" in json.dumps(request))
        return 200, completion(verdict if request["model"] == "judge" else "The galley")

    with scripted_server(respond) as server:
        with pytest.raises(BadInput, match="give one with --judge"):
            evaluate(mill.folder, {"openeqa": data}, model=served(server))
        for _ in range(2):
            (result,) = evaluate(
                mill.folder, {"openeqa": data}, model=served(server), judge=served(server, "judge")
            ).results
    assert (result.score, result.unanswered, result.judge, len(server.requests)) == (50, 1, "openai:judge", 6)


def test_what_lmms_eval_found_comes_back_into_the_lake(mill, tmp_path, monkeypatch):
    install_lmms_stand_in(tmp_path, monkeypatch)
    (tmp_path / "script.json").write_text(json.dumps(ERQA))
    with scripted_server(lambda _: (200, completion("A")), models=["m"]) as server:
        with pytest.raises(BadInput, match="lmms_eval_python"):
            evaluate(mill.folder, {"erqa": None}, model=served(server))
        mill.configure(evaluation={"lmms_eval_python": sys.executable})
        with pytest.raises(BadInput, match="does not serve 'other'"):
            evaluate(mill.folder, {"erqa": None}, model=served(server, "other"))
        assert evaluate(mill.folder, {"erqa": None}, model=served(server)).results[0].score == 50
    assert mill.sql("SELECT reply, metrics['sample_score'] FROM marks ORDER BY 1") == [("A", 1), ("B", 0)]


def test_replies_from_the_real_masks_score_99_and_the_baselines_do_not(mill, shared_data):
    data = shared_data / "benchmarks/roboafford"
    benchmark, replies = load_public("roboafford", str(data), None, None), []
    for question in benchmark.questions:
        mask = benchmark.illustrate(question).mask
        (x, y), (height, width) = deepest_point(mask)[0], mask.shape
        replies.append(f"[({x / width:.4f}, {y / height:.4f})]")
    (mill.folder / "masks.json").write_text(json.dumps(replies))
    (result,) = evaluate(mill.folder, {"roboafford": data}, answers="masks.json").results
    assert (result.questions, result.score >= 99) == (338, True)
    (centre,) = evaluate(mill.folder, {"roboafford": data}, model={"name": "baseline:centre"}).results
    assert centre.score == pytest.approx(7.1, abs=0.05)


def test_the_report_draws_the_reply_over_the_truth_and_keeps_it_text(mill, page):
    data = write_pointing_benchmark(mill.folder / "data", 2)
    hostile = "<script>document.title = 'run'</script> {{ 7 * 7 }} [(0.8, 0.7)]"
    with scripted_server(lambda each: looking(each) if number_asked(each) else (200, completion(hostile))) as server:
        evaluate(mill.folder, {"roboafford": data}, model={"name": "baseline:centre"})
        outcome = evaluate(mill.folder, {"roboafford": data}, model=served(server), against="baseline:centre")
    page.goto(outcome.report.as_uri())
    assert page.title().startswith("Evaluation of openai:m")
    assert "50.0 (0.0 to 100.0)" in page.locator("#scores").inner_text()
    assert "+50.0 (-48.6 to +100.0) against baseline:centre" in page.locator(".comparison").inner_text()
    assert page.locator(".reply").all_inner_texts() == [hostile]
    source = page.locator(".gallery img").get_attribute("src")
    image = Image.open(io.BytesIO(base64.b64decode(source.partition(",")[2])))
    reply, truth = (image.getpixel((x * image.width, y * image.height)) for x, y in ((0.8, 0.7), (0.05, 0.1)))
    assert reply[1] < min(reply[0], reply[2]) - 50  # magenta
    assert truth[1] > max(truth[0], truth[2]) + 20  # green
