"""A release's validation split as a benchmark, and the rule that judges a reply."""

import shutil
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from groundmill.errors import BadInput, GroundmillError
from groundmill.evaluation.benchmarks.held_out import load_held_out
from groundmill.evaluation.own_questions import origin_of, prompt_for, score_reply
from groundmill.imaging import masks
from groundmill.qa_templates.registry import FAMILIES, wordings_of
from groundmill.records.labels import Coverage, Role
from groundmill.release.shards import read_shard
from groundmill.scoring.asks import ASKS
from groundmill.scoring.context import SceneView, Truth
from groundmill.scoring.judge import EVAL, AnswerKey, GivenBox, Target
from groundmill.scoring.queries import Query
from tests.support.builders import HEIGHT, WIDTH, box_mask, scene, thing
from tests.support.replies import CONVENTIONS, rewritten
from tests.support.written_releases import stored_release

SHIPPED_WORDINGS = wordings_of(FAMILIES.values())
SIZE = (WIDTH, HEIGHT)


def edit_samples(folder, edit):
    path = folder / "samples-00000.parquet"
    table = pq.read_table(path)
    pq.write_table(pa.Table.from_pylist(edit(table.to_pylist()), table.schema), path)


@pytest.fixture(params=[1, 2])
def release(request, tmp_path):
    """The stored releases hold out nothing, so all of their turns but the first change sides."""
    folder = stored_release(tmp_path, request.param)
    edit_samples(folder, lambda rows: [rows[0], *(row | {"split": "validation"} for row in rows[1:])])
    return folder


def test_a_releases_own_answers_score_in_every_convention_and_blind_replies_do_not(release):
    shard = read_shard(release, 0)
    turns = {f"{each.sample_id}-{each.turn}": each for each in shard.samples[1:]}
    images = {each.frame_id: each.image for each in shard.images}
    for convention in CONVENTIONS:
        benchmark = load_held_out(release, convention)
        assert [each.question_id for each in benchmark.questions] == list(turns)
        for question in benchmark.questions:
            own = turns[question.question_id]
            score = benchmark.score(question, rewritten(own.answer, convention, question.truth.size))
            assert (score.metrics["score"], score.parsed) == (1, True), (convention, own)
            is_verbatim = convention == "xy_1000" or "[" not in own.question
            assert (question.prompt == own.question) == is_verbatim
            assert "1000" in convention or "0-1000" not in question.prompt
    assert (benchmark.name, benchmark.truth_origin) == ("held-out", "model-labelled")
    for question in benchmark.questions:
        own = turns[question.question_id]
        assert question.subset == own.template
        assert [each.images() for each in question.media] == [[images[each]] for each in own.frame_ids]
        assert benchmark.score(question, "[[3, 3]]").metrics["score"] == 0
        shown = benchmark.illustrate(question)
        assert shown.text or shown.boxes or shown.mask.any()
    assert len({each.group for each in benchmark.questions}) == 2


def test_the_sample_depends_on_the_turns_alone(release):
    first = [each.prompt for each in load_held_out(release, None, 7).questions]
    assert first != [each.prompt for each in load_held_out(release, None).questions[:7]]
    edit_samples(release, lambda rows: [row | {"sample_id": row["sample_id"][::-1]} for row in rows[:0:-1]])
    assert [each.prompt for each in load_held_out(release, None, 7).questions] == first[::-1]
    assert len(first) == 7


def test_it_reads_no_more_than_it_needs(release):
    shutil.copy(release / "samples-00000.parquet", release / "samples-00001.parquet")
    edit_samples(release, lambda rows: [row | {"split": "train"} for row in rows])
    for kind in ("scenes", "images"):
        (release / f"{kind}-00000.parquet").rename(release / f"{kind}-00001.parquet")
    images = pq.read_table(release / "images-00001.parquet")
    pq.write_table(images.drop_columns("image"), release / "images-00001.parquet")
    assert len({each.media[0].digest() for each in load_held_out(release, None).questions}) == 2
    (release / "scenes-00001.parquet").unlink()
    with pytest.raises(GroundmillError, match="damaged"):
        load_held_out(release, None)


def test_a_release_with_nothing_to_mark_is_refused(tmp_path):
    folder = stored_release(tmp_path, 2)
    with pytest.raises(BadInput, match="no validation question"):
        load_held_out(folder, None)
    edit_samples(folder, lambda rows: [row | {"split": "validation", "answer_form": "text"} for row in rows])
    with pytest.raises(BadInput, match="no validation question"):
        load_held_out(folder, None)
    with pytest.raises(BadInput, match="not a coordinate convention"):
        load_held_out(folder, "xy")


RING = masks.encode(box_mask((100, 50, 200, 150)) & ~box_mask((120, 70, 180, 130)))
ON_RING = AnswerKey("point", SIZE, targets=(Target((100, 50, 200, 150), RING),))
LINE = AnswerKey("path", SIZE, path=tuple((40.0 * step, 100.0) for step in range(8)))
SHORT_LINE = AnswerKey("path", SIZE, path=tuple((5.0 * step, 100.0) for step in range(8)))
ABSENT = AnswerKey("point", SIZE, may_decline=True, words="none")


@pytest.mark.parametrize(
    ("key", "reply", "score", "parsed"),
    [
        (ON_RING, "[[100, 50]]", 1, True),  # the very edge, which the audit would refuse
        (ON_RING, "[[150, 100]]", 0, True),  # in the box, but through the hole
        (ON_RING, "[[100, 50], [150, 100]]", 0, True),
        (ON_RING, "[[1e999, -5]]", 0, True),
        (ON_RING, "none", 0, False),
        (LINE, str([[40 * step, 120] for step in range(8)]), 1, True),
        (LINE, str([[40 * step, 125] for step in range(8)]), 0, True),
        (LINE, str([[40 * step, 100] for step in range(8)][::-1]), 0, True),
        (LINE, "[[0, 100]]", 0, True),
        (SHORT_LINE, str([[17, 100]] * 8), 0, True),
        (ABSENT, " None.\n", 1, True),
        (ABSENT, "I cannot log", 0, False),
        (ABSENT, "[[1, 2]]", 0, True),
        (AnswerKey("count", SIZE, words="2"), "<think>3?</think> **2**.", 1, True),
        (AnswerKey("count", SIZE, words="2"), "-2", 0, False),
        (AnswerKey("count", SIZE, words="2"), "2 or 3", 0, False),
        (AnswerKey("yes_no", SIZE, words="no"), "No!", 1, True),
        (AnswerKey("yes_no", SIZE, words="no"), "yes", 0, True),
        (AnswerKey("yes_no", SIZE, words="no"), "not sure", 0, False),
    ],
)
def test_the_natural_rule(key, reply, score, parsed):
    found = score_reply(key, reply, "xy_pixel")
    assert (found.metrics["score"], found.parsed) == (score, parsed)


def test_a_place_is_its_region_and_a_bare_point_has_a_reach():
    spot = replace(thing("cup", (50, 50, 51, 51)), box=(50, 50, 50, 50), mask=None, point=(50, 50))
    view = SceneView(found := scene(spot), found.frames)
    key = ASKS["point"].key(Query(ask="point", name="cup"), Truth((spot,)), view, EVAL)
    assert [score_reply(key, f"[[{x}, 50]]", "xy_pixel").metrics["score"] for x in (60, 61)] == [1, 0]
    place = Truth((spot,), region=masks.decode(RING))
    key = ASKS["destination"].key(Query(ask="destination", task="go"), place, view, EVAL)
    assert [score_reply(key, f"[[{x}, 100]]", "xy_pixel").metrics["score"] for x in (110, 150)] == [1, 0]


def test_another_convention_changes_the_format_sentence_and_the_given_box():
    key = AnswerKey("point", (100, 100), given=(GivenBox((100, 200, 300, 400), 0, SIZE),))
    ask = 'Told "Give it [x, y]", find the object at [100, 200, 300, 400].'
    question = f"{ask} Give one point as [[x, y]], scaled to 0-1000."
    assert prompt_for(question, key, "xy_pixel") == (
        'Told "Give it [x, y]", find the object at [40, 40, 120, 80]. '
        "Give one point as [[x, y]], in pixels of the 100 x 100 picture."
    )
    assert "at [200, 100, 400, 300]." in prompt_for(question, key, "yx_1000")
    assert "at [0.100, 0.200, 0.300, 0.400]." in prompt_for(question, key, "xy_unit")
    assert "none" in prompt_for(ask, ABSENT, "xy_unit")
    wordings = [text for texts in SHIPPED_WORDINGS.values() for text in texts if "1000" in text]
    assert wordings and not [text for text in wordings if "1000" in prompt_for(text, key, "xy_pixel")]


def test_a_format_sentence_that_cannot_be_swapped_is_refused():
    question = "Find the cup. Reply as [[x, y]], from 0 to 1000."
    assert prompt_for(question, ON_RING, "xy_1000").startswith(question)
    with pytest.raises(GroundmillError, match=r"none of this groundmill's format sentences"):
        prompt_for(question, ON_RING, "xy_pixel")


def test_a_truth_is_as_weak_as_its_weakest_evidence():
    cup = thing("cup", (10, 10, 60, 60), origin="review")

    def origin(query, truth, coverage):
        rows = (Coverage("f", ("cup", "bowl"), "complete", 1, coverage), Coverage("f", ("fork",), "absent", 1))
        found = replace(scene(cup), coverage=rows, roles=(Role("f", cup.object_id, "moved"),))
        return origin_of(ASKS[query.ask], query, truth, SceneView(found, found.frames))

    assert origin(Query(ask="count", name="cup"), Truth((cup,)), "review") == "reviewed"
    assert origin(Query(ask="count", name="cup"), Truth((cup,)), "model") == "model-labelled"
    assert origin(Query(ask="exists", name="bowl"), Truth(), "review") == "reviewed"
    assert origin(Query(ask="exists", name="fork"), Truth(), "review") == "model-labelled"
    assert origin(Query(ask="box", role="moved", task="go"), Truth((cup,)), "review") == "model-labelled"
