"""Sending and taking, with Potato's files written by hand. The verdicts are test data."""

import itertools
import shutil
from dataclasses import replace

import numpy as np
import pytest

from groundmill.errors import BadInput
from groundmill.lake.commits import Lake
from groundmill.lake.reviews import reviews_by_episode
from groundmill.lake.tables import SCHEMAS
from groundmill.records.labels import EpisodeLabels
from groundmill.records.review import Mark
from groundmill.review import agreement
from groundmill.review.items import choose_frames, expressions_of
from groundmill.review.project import write_project
from groundmill.review.take import take_verdicts
from groundmill.settings.workspace import Workspace
from groundmill.tasks.measure import measurements_for
from tests.support.builders import frame, thing
from tests.support.lerobot_writer import write_lerobot
from tests.support.reviews import LEFT, MIDDLE, RIGHT, accepting, ids_of, region, said, save, send
from tests.support.workspaces import WorkspaceDriver


@pytest.fixture(scope="module")
def annotated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("review")
    mill = WorkspaceDriver(folder / "workspace", write_lerobot(folder / "discs", 1))
    mill.annotate_in_process()
    return mill


@pytest.fixture
def lake(annotated, tmp_path):
    return Lake(shutil.copytree(annotated.folder / "lake", tmp_path / "lake"))


def verdicts(lake):
    return sorted((each.name or "", each.verdict) for found in reviews_by_episode(lake).values() for each in found)


def with_scores(lake, tmp_path, score_of_frame):
    """A copy in which each frame's labels have this score, or are all dropped."""
    copy = Lake(tmp_path / "rescored")
    rows = {table: lake.dataset(table).to_table().to_pylist() for table in SCHEMAS}
    for row in rows["objects"]:
        score = score_of_frame[row["frame_id"]]
        row.update(score=score or 0.0, kept=score is not None)
    copy.commit({table: found for table, found in rows.items() if found})
    return copy


def test_a_random_sample_ignores_the_labels_and_the_least_certain_follows_them(lake, tmp_path):
    order = [row[2] for row in choose_frames(lake, 99, "random", None, 0)]
    rescored = with_scores(lake, tmp_path, dict(zip(order, (None, 0.9, 0.6, 0.8, 0.7), strict=True)))
    assert [row[2] for row in choose_frames(rescored, 3, "random", "discs", 0)] == order[:3]
    assert len({choose_frames(rescored, 1, "random", None, seed)[0] for seed in range(1, 7)}) > 2
    least = send(rescored, tmp_path / "least", 5, "least_certain")
    assert [item.id for item in least] == [order[index] for index in (2, 4, 3, 1, 0)]

    save(tmp_path / "least", least[0], regions=accepting(least[0], "banana?"))
    take_verdicts(rescored, tmp_path / "least")
    assert [each.sample for each in reviews_by_episode(rescored)["discs", "0"]] == ["least_certain"]
    assert choose_frames(rescored, 1, "least_certain", None, 0)[0][2] == order[4]


def test_expression_ids_follow_the_question_and_a_second_reviewer_sees_no_corrections():
    def asked(objects, reviews=()):
        labels = EpisodeLabels("data", "0", frames=[frame()], objects=objects)
        return expressions_of(frame(), labels, reviews)

    near_miss = replace(thing("bowl", MIDDLE, kept=False), score=0.4)
    faint = replace(thing("vase", (220, 10, 260, 50), kept=False), score=0.1)
    first = asked([thing("cup", LEFT), thing("cup", RIGHT), near_miss, faint])
    texts = ["bowl?", "cup?", "cup?", "Any other bowl?", "Any other cup?", "Anything else?"]
    assert [each.text for each in first] == texts
    assert len({each.id for each in first}) == 6
    assert asked([near_miss, thing("cup", RIGHT), thing("cup", LEFT)]) == first
    moved = thing("cup", (30, 30, 90, 90), origin="review")
    assert (
        asked([near_miss, thing("cup", RIGHT), moved], [said("corrected", "cup", LEFT, Mark("cup", moved.box))])
        == first
    )


def test_what_is_unanswered_is_left_out_and_vouches_for_nothing(lake, tmp_path):
    item, _ = send(lake, tmp_path / "p", 2)
    assert (take_verdicts(lake, tmp_path / "p").frames_reviewed, reviews_by_episode(lake)) == (0, {})
    one_cup = dict(list(accepting(item, "cup?").items())[:1])
    nameless = {ids_of(item, "Anything else?")[0]: [region(item, (5, 20, 25, 40))]}
    save(tmp_path / "p", item, regions=one_cup | nameless, absent=ids_of(item, "Any other cup?"))
    taken = take_verdicts(lake, tmp_path / "p")
    assert verdicts(lake) == [("cup", "accepted")]
    assert (taken.frames, taken.frames_reviewed, taken.unnamed, taken.unanswered) == (2, 1, 1, taken.expressions - 1)


def test_a_reviewed_random_sample_gives_a_release_its_error_rate(annotated, tmp_path):
    mill = WorkspaceDriver(tmp_path / "workspace", **annotated.settings)
    lake = Lake(shutil.copytree(annotated.folder / "lake", mill.folder / "lake"))
    (item,) = send(lake, tmp_path / "project")
    save(tmp_path / "project", item, regions=accepting(item, "cup?"), absent=ids_of(item, "banana?"))
    take_verdicts(lake, tmp_path / "project")
    mill.annotate_in_process()
    lake.refresh()
    assert mill.sql(f"SELECT count(*) FROM objects WHERE frame_id = '{item.id}' AND kept") == [(2,)]
    (measurement,) = measurements_for(lake, lake.plan(), Workspace.open(mill.folder).settings)
    # The rate is of the predictions as they were before that correction.
    rate = measurement.error_rate(["category"])
    assert (rate.is_own_data, rate.accuracy.right, rate.accuracy.judged) == (True, 0, 3)  # a point, a box, a choice
    assert list(rate.breakdown) == ["family", "dataset", "camera", "keyframe"]
    assert "2 right and 1 wrong boxes" in mill.run("calibrate", status=2).stderr


def test_taking_again_adds_only_changes_and_a_cleared_answer_is_withdrawn(lake, tmp_path):
    (item,) = send(lake, tmp_path / "p")
    no_more = ids_of(item, "Any other banana?")
    save(tmp_path / "p", item, regions=accepting(item, "banana?"), absent=no_more)
    assert take_verdicts(lake, tmp_path / "p").new == 2
    assert verdicts(lake) == [("banana", "accepted"), ("banana", "complete")]
    files = sorted(lake.folder.rglob("*"))
    save(tmp_path / "p", item, at_s=2000, regions=accepting(item, "banana?"), absent=no_more)
    assert (take_verdicts(lake, tmp_path / "p").new, sorted(lake.folder.rglob("*"))) == (0, files)

    state = save(tmp_path / "p", item, at_s=500, absent=ids_of(item, "banana?") + no_more)  # a clock set back
    take_verdicts(lake, tmp_path / "p")
    state.unlink()
    take_verdicts(lake, tmp_path / "p")
    assert verdicts(lake) == [("banana", "absent"), ("banana", "rejected")]
    save(tmp_path / "p", item, absent=ids_of(item, "banana?"))
    assert [take_verdicts(lake, tmp_path / "p").new for _ in range(2)] == [1, 0]
    assert verdicts(lake) == [("banana", "rejected")]
    assert lake.dataset("reviews").count_rows() == 5


def test_the_later_verdict_wins_in_whichever_order_projects_are_taken(lake, tmp_path):
    (item,), _ = send(lake, tmp_path / "old"), send(lake, tmp_path / "new")
    save(tmp_path / "old", item, at_s=3000, regions=accepting(item, "banana?"))  # as after a copy
    save(tmp_path / "new", item, at_s=2000, absent=ids_of(item, "banana?"))
    for project in ("new", "old", "new", "old"):
        take_verdicts(lake, tmp_path / project)
        assert verdicts(lake) == [("banana", "rejected")]


def test_a_project_that_an_editor_saved_is_taken_and_a_damaged_one_is_named(lake, tmp_path):
    project = tmp_path / "p"
    (item,) = send(lake, project)
    save(project, item, regions=accepting(item, "banana?"))
    broken = save(project, item, by="bob")
    broken.write_text(broken.read_text()[:40])
    with pytest.raises(BadInput, match=r"bob.user_state\.json is not as Potato saves it"):
        take_verdicts(lake, project)
    assert verdicts(lake) == []
    broken.unlink()
    with pytest.raises(BadInput, match="workspace that sent it"):
        take_verdicts(Lake(tmp_path / "another"), project)
    with pytest.raises(BadInput, match="may hold verdicts"):
        send(lake, project)
    items = project / "items.jsonl"
    items.write_bytes(b"\xef\xbb\xbf" + items.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert take_verdicts(lake, project).new == 1
    items.write_text("{}\n")
    with pytest.raises(BadInput, match="line 1"):
        take_verdicts(lake, project)


def test_bad_input_is_named_and_writes_nothing(annotated, lake, tmp_path):
    assert (
        "It has: discs"
        in annotated.run("review", "send", "--out", tmp_path / "p", "--dataset", "it's", status=2).stderr
    )
    with pytest.raises(BadInput, match="groundmill annotate"):
        send(Lake(tmp_path / "empty"), tmp_path / "p")
    for reviewers in (["../ann"], ["ann", "Ann"]):
        with pytest.raises(BadInput, match="reviewer"):
            write_project(lake, tmp_path / "p", 1, "random", None, 0, reviewers)
    with pytest.raises(BadInput, match=r"has no items\.jsonl"):
        take_verdicts(lake, tmp_path / "p")
    assert not (tmp_path / "p").exists()


def test_agreement_on_regions_and_points_needs_no_model(monkeypatch):
    monkeypatch.setattr(agreement, "embed", None)
    ours = Mark("cup", MIDDLE, (160, 60)), Mark("cup", None, (0, 0)), Mark("cup", None, (200, 100))
    theirs = (
        Mark("cup", None, (200, 120)),
        Mark("cup", RIGHT),
        Mark("cup", (150, 50, 200, 75), (160, 60)),
        Mark("cup", None, (120, 80)),
    )
    reviews = [
        *(said("accepted", "cup", LEFT, by=name) for name in ("ann", "bob")),
        said("rejected", "cup", LEFT, by="cy"),
        said("accepted", "bowl", RIGHT),  # nobody else answered
        said("added", "cup", None, *ours),
        said("added", "cup", None, *theirs, by="bob"),
    ]
    found = agreement.agreement_of(reviews)
    assert (found.labels.pairs, found.labels.same_verdict) == (3, pytest.approx(1 / 3))
    assert found.regions.model_dump() == {
        "pairs": 2,
        "mean_iou": 0.75,
        "drawn_pairs": 1,
        "drawn_mean_iou": 0.5,
        "unpaired": 3,
    }
    assert found.points.model_dump() == pytest.approx({"pairs": 3, "mean_distance": 0.2, "median_distance": 0.1})
    assert (found.captions.pairs, found.captions.alpha) == (0, None)


def test_alpha_is_krippendorffs():
    # The nominal example of his "Computing Krippendorff's Alpha-Reliability": one-hot vectors are 0 or 1 apart.
    units = ["111", "2232", "3333", "3333", "2222", "1234", "4444", "1121", "2222", "555", "11"]
    one_hot = [np.eye(6)[[int(value) for value in unit]] for unit in units]
    assert agreement.krippendorff_alpha(one_hot) == pytest.approx(0.743, abs=0.001)
    assert agreement.krippendorff_alpha([np.eye(2)[[0, 0]]] * 3) is None

    rng = np.random.default_rng(0)
    vectors = [rng.normal(size=8) + rng.normal(size=(count, 8)) for count in (2, 3, 4, 2)]
    vectors = [unit / np.linalg.norm(unit, axis=1, keepdims=True) for unit in vectors]
    within = sum((1 - a @ b) / (len(unit) - 1) for unit in vectors for a, b in itertools.permutations(unit, 2))
    chance = np.mean([1 - a @ b for a, b in itertools.permutations(np.concatenate(vectors), 2)])
    assert agreement.krippendorff_alpha(vectors) == pytest.approx(1 - within / 11 / chance)


def describing(by, *captions):
    marks = (Mark("thing", box, None, caption) for box, caption in zip((LEFT, MIDDLE, RIGHT), captions, strict=True))
    return said("added", None, None, *marks, by=by)


@pytest.mark.slow
def test_captions_agree_by_meaning_without_a_word_in_common():
    ours = describing("ann", "a red mug with a chipped handle", "a sleeping kitten", "a parked automobile")
    theirs = ["the damaged cup", "the cat that is napping", "the car on the street"]
    alike = agreement.agreement_of([ours, describing("bob", *theirs)]).captions
    muddled = agreement.agreement_of([ours, describing("bob", *theirs[1:], theirs[0])]).captions
    assert alike.pairs == 3 and "all-MiniLM-L6-v2@" in alike.model
    assert alike.alpha > 0.3 > 0 > muddled.alpha
