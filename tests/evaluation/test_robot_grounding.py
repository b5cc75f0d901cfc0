"""RobotGrounding: making one from the lake, keeping its episodes out of releases, and the paper's rules."""

import json
import re
import shutil
from collections import defaultdict
from pathlib import Path
from statistics import fmean

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

import groundmill
from groundmill.cli.hold_out import hold_out
from groundmill.cli.reject import reject
from groundmill.errors import BadInput, GroundmillError
from groundmill.evaluation.benchmark import Question, stored_images
from groundmill.evaluation.benchmarks.robot import RobotGrounding, load_robot_grounding
from groundmill.evaluation.benchmarks.robot.folder import (
    GROUPS,
    StoredQuestion,
    find_robot_grounding,
    read_questions,
    read_robot_manifest,
    version_of,
)
from groundmill.evaluation.benchmarks.robot.page import draw_question
from groundmill.evaluation.benchmarks.robot.questions import MAX_QUESTIONS_PER_GROUP, select
from groundmill.lake.commits import Lake
from groundmill.lake.reviews import append_reviews
from groundmill.records.review import Mark, Review
from groundmill.scoring.judge import AnswerKey, GivenBox, Target
from groundmill.util.hashing import digest
from tests.support.labelled_sets import write_json
from tests.support.lerobot_writer import SIZE, write_lerobot
from tests.support.releases import build
from tests.support.replies import CONVENTIONS, rewritten
from tests.support.workspaces import WorkspaceDriver

TABLETOP = Path(groundmill.__file__).parent / "demo_data" / "tabletop"
STILLS = ("3-5", "4", "a[1]", "a1")  # the first and third, read as patterns, would take the others too


def held(mill, name, *datasets, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GROUNDMILL_WORKSPACE", str(mill.folder))
        hold_out(name, list(datasets), **options)
    return mill.folder / "lake" / "benchmarks" / name


def released(mill, name="r", **recipe):
    folder = build(mill, name, **({"families": ["category"], "validation_share": 0} | recipe))
    return folder, {row["episode"] for path in folder.glob("scenes-*") for row in pq.read_table(path).to_pylist()}


def stored(folder):
    return {row["question_id"]: row for row in pq.read_table(folder / "questions.parquet").to_pylist()}


def by_group(benchmark, reply):
    scores = defaultdict(list)
    for question in benchmark.questions:
        for metric, value in benchmark.score(question, reply(question)).metrics.items():
            scores[metric].append(value)
    return {group: fmean(scores[group]) for group in GROUPS if group in scores}


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    """Both episodes' first instants, and the benchmark of episode 0. All five instants take five times as long."""
    mill = WorkspaceDriver(
        tmp_path_factory.mktemp("sim"), datasets=[{"name": "sim", "path": str(TABLETOP), "format": "simulator"}]
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("groundmill.simulator.reader._keyframes", lambda truth: {0: "start"})
        mill.annotate_in_process()
        folder = held(mill, "table", "sim", episodes="0")
        return folder, released(mill)[1]


@pytest.fixture
def stills(tmp_path):
    root, rng = tmp_path / "stills", np.random.default_rng(0)
    (root / "images").mkdir(parents=True)
    images, annotations = [], []
    for index, name in enumerate(STILLS):
        image = Image.fromarray(rng.integers(0, 256, (12, 16, 3), dtype=np.uint8)).resize((320, 240))
        image.save(root / "images" / f"{name}.jpg")
        images.append({"id": index, "file_name": f"{name}.jpg", "width": 320, "height": 240})
        # Each in its own place, or a release would leave out what can be guessed.
        for category, (x, y, side) in enumerate([(10 + 80 * index, 20, 60), (290 - 80 * index, 200, 18)], 1):
            outline = [[x, y, x + side, y, x + side, y + side, x, y + side]]
            found = {"category_id": category, "bbox": [x, y, side, side], "segmentation": outline}
            annotations.append({"id": len(annotations), "image_id": index} | found)
    categories = [{"id": 1, "name": "bowl"}, {"id": 2, "name": "apple"}]
    content = {"info": {"complete": True}, "images": images, "annotations": annotations, "categories": categories}
    write_json(root / "instances.json", content)
    mill = WorkspaceDriver(tmp_path / "mill", root)
    mill.annotate_in_process()
    return mill


def test_true_replies_score_100_in_every_convention(simulated):
    folder, _ = simulated
    rows = stored(folder)
    for convention in CONVENTIONS:
        benchmark = load_robot_grounding(folder, convention)
        scores = by_group(benchmark, lambda q, c=convention: rewritten(rows[q.question_id]["answer"], c, q.truth.size))
        assert scores == dict.fromkeys(benchmark.headline, 1)
    assert (benchmark.name, benchmark.truth_origin) == ("robot-grounding", "simulated")
    assert len(GROUPS) == 14
    assert set(GROUPS) - set(benchmark.headline) == {"small_objects"}
    assert "13 of the 14 groups" in benchmark.notes[1]
    assert {len(each.media) for each in benchmark.questions if each.subset == "cross_view"} == {2}
    assert all(each.truth.given for each in benchmark.questions if each.subset == "cross_view")


def test_replies_that_ignore_the_image_score_low(simulated):
    benchmark = load_robot_grounding(simulated[0], None)
    none = by_group(benchmark, lambda _: "none")
    assert 0 < none.pop("every_instance") < 0.4
    assert {group: score for group, score in none.items() if score} == {"existence": 0.5, "attribute_existence": 0.5}
    assert by_group(benchmark, lambda _: "yes")["spatial_yes_no"] == 0.5
    assert all(0 < by_group(benchmark, lambda _, n=number: n)["counting"] < 0.4 for number in "01")
    assert fmean(by_group(benchmark, lambda _: "[[500, 500]]").values()) < 0.15


def test_a_simulated_episode_stays_out_of_releases(simulated):
    assert simulated[1] == {"1"}


def test_labelled_images_stay_out_and_earlier_releases_are_named(stills, capsys):
    before, episodes = released(stills)
    released(stills, "all-validation", validation_datasets=["stills"])
    ids = dict(zip(sorted(STILLS), sorted(episodes), strict=True))
    folder = held(stills, "one", "stills", episodes=f"{ids['3-5']}, {ids['a[1]']}", as_json=True)
    printed = json.loads(capsys.readouterr().out)
    assert printed["trained_on_by"] == {f"r@{before.name}": 2}
    assert (printed["questions_by_group"]["small_objects"], printed["questions_by_group"]["name_point"]) == (2, 2)
    assert "cross_view" in printed["empty_groups"]
    assert released(stills)[1] == {ids["4"], ids["a1"]}

    held(stills, "two", "stills", episodes=ids["4"])
    assert "is not the full score" in capsys.readouterr().out
    assert released(stills)[1] == {ids["a1"]}
    with pytest.raises(BadInput, match="Choose one with --data: one, two"):
        find_robot_grounding(stills.folder / "lake", None)

    copy = shutil.move(folder, stills.folder.parent / "copy")
    assert find_robot_grounding(stills.folder / "lake", None).name == "two"
    shutil.rmtree(stills.folder)
    benchmark = load_robot_grounding(find_robot_grounding(stills.folder / "lake", str(copy)), None)
    assert benchmark.truth_origin == "dataset"
    assert f"Release r@{before.name} trains on 2" in benchmark.notes[-1]
    assert benchmark.questions[0].media[0].images() == [(copy.parent / "stills/images/3-5.jpg").read_bytes()]


def test_a_benchmark_never_changes_and_bad_input_writes_nothing(stills):
    folder = held(stills, "half", "stills", share=0.5)
    assert len(read_robot_manifest(folder).episodes["stills"]) == 2

    def files():
        return {path: path.read_bytes() for path in stills.folder.rglob("*") if path.is_file()}

    before = files()
    held(stills, "half", "stills", share=0.5)
    for name, dataset, options, message in [
        ("half", "stills", {"share": 1}, "never changes"),
        ("../x", "stills", {"share": 1}, "cannot name"),
        ("x", "other", {"share": 1}, "no dataset 'other'"),
        ("x", "stills", {"episodes": "nothing"}, "no episode 'nothing'"),
        ("x", "stills", {"share": 5}, "at most 1"),
        ("x", "stills", {}, "either"),
        ("x", "stills", {"share": 1, "episodes": "4"}, "either"),
        ("x", "stills=", {"share": 1}, "no episode ''"),
        ("x", "stills", {"share": 1, "reviewed_only": True}, "reviews alone"),
    ]:
        with pytest.raises(BadInput, match=message):
            held(stills, name, dataset, **options)
    assert files() == before
    (folder / "questions.parquet").write_bytes(b"")
    with pytest.raises(GroundmillError, match="has changed"):
        load_robot_grounding(folder, None)


def test_recordings_stay_out_and_reviews_make_a_reviewed_truth(tmp_path):
    write_lerobot(tmp_path / "arm")
    mill = WorkspaceDriver(tmp_path / "mill", tmp_path / "arm", keyframes={"budget": 1})
    mill.annotate_in_process()
    assert load_robot_grounding(held(mill, "raw", "arm", episodes="0"), None).truth_origin == "model-labelled"
    assert released(mill)[1] == {"1"}

    ((frame_id, *box),) = mill.sql("SELECT frame_id, x1, y1, x2, y2 FROM objects WHERE label = 'banana' LIMIT 1")
    who, box = ("arm", "0", frame_id, *SIZE, "random", "p", "ann", 0.0), tuple(box)
    accepted = Review(*who, "a", "banana", box, "accepted", (Mark("banana", box),))
    append_reviews(Lake(mill.folder / "lake"), [accepted, Review(*who, "b", "banana", None, "complete")])
    folder = held(mill, "checked", "arm", share=0.5, reviewed_only=True)  # it applies the reviews itself
    assert load_robot_grounding(folder, None).truth_origin == "reviewed"
    assert {tuple(each["box"]) for row in stored(folder).values() for each in row["key"]["targets"]} == {box}


def test_each_dataset_may_have_its_own_episodes_and_a_still_object_is_asked_about_once(stills, tmp_path):
    write_lerobot(tmp_path / "arm")
    datasets = [{"name": "a=b", "path": str(tmp_path / "stills")}, {"name": "arm", "path": str(tmp_path / "arm")}]
    mill = WorkspaceDriver(tmp_path / "both", datasets=datasets)
    mill.annotate_in_process()
    folder = held(mill, "both", "a=b", "arm = 1", share=0.25)
    episodes = read_robot_manifest(folder).episodes
    assert (len(episodes["a=b"]), episodes["arm"]) == (1, ["1"])
    with pytest.raises(BadInput, match="given twice"):
        held(mill, "twice", "arm=0", "arm=1")

    seen = mill.sql(
        "SELECT camera, label, [x1, y1, x2, y2]::TEXT FROM objects JOIN frames USING (frame_id) "
        "WHERE kept AND objects.dataset = 'arm' AND objects.episode = '1'"
    )
    asked = [row for row in stored(folder).values() if (row["dataset"], row["template"]) == ("arm", "category.box")]
    assert 0 < len(asked) <= len(set(seen)) < len(seen)


def test_a_question_that_the_page_shows_can_be_rejected(stills, capsys, monkeypatch):
    draft = held(stills, "draft", "stills", share=1)
    assert str(draft / "questions.html") in capsys.readouterr().out
    page, questions = (draft / "questions.html").read_text(), read_questions(draft)
    assert sorted(re.findall(r"<code>([0-9a-f]{24})</code>", page)) == sorted(stored(draft))
    wrong = next(each for each in questions if each.kind == "name_point")
    image = stored_images(draft / "images.parquet")[wrong.frame_ids[0]].images()[0]
    drawn = draw_question(wrong, {wrong.frame_ids[0]: image})
    x1, y1, x2, y2 = (round(each * drawn.width / 320) for each in wrong.key.targets[0].box)
    red, green, blue = drawn.getpixel((x1 + 1, (y1 + y2) // 2))
    assert green > max(red, blue) and drawn.getpixel(((x1 + x2) // 2, y1 + 1)) == (red, green, blue)

    monkeypatch.setenv("GROUNDMILL_WORKSPACE", str(stills.folder))
    with pytest.raises(BadInput, match="No question of the benchmark draft has the id 00000000"):
        reject([wrong.question_id, "00000000"], benchmark="draft")
    assert not stills.sql("FROM rejections")
    reject([wrong.question_id[:8]], why="not a bowl", by="ann", benchmark="draft")
    assert "not a bowl" in capsys.readouterr().out
    assert wrong.question_id in stored(draft)
    assert stored(draft).keys() - stored(held(stills, "checked", "stills", share=1)).keys() == {wrong.question_id}
    reject([wrong.question_id], undo=True, by="ann")
    assert stored(held(stills, "again", "stills", share=1)) == stored(draft)


def test_the_cap_keeps_the_balance_and_prefers_pairs_that_ask_the_same():
    def asked(query, answer, count):
        ids = (digest(query, answer, number) for number in range(count))
        key = AnswerKey("point", SIZE)
        return [StoredQuestion(i, "existence", "d", "0", (), "", query, "", answer, key, "dataset") for i in ids]

    chosen = select(asked("cup", "none", 60) + asked("cup", "[]", 60) + asked("a", "none", 900) + asked("b", "[]", 70))
    assert len(chosen) == MAX_QUESTIONS_PER_GROUP == 2 * sum(each.answer == "none" for each in chosen)
    assert sum(each.query == "cup" for each in chosen) == 120
    assert select(asked("cup", "none", 5)) == []


A, B = Target((100, 100, 200, 200)), Target((150, 100, 300, 200))
KEYS = {
    "name_point": AnswerKey("point", (640, 480), targets=(A,)),
    "every_instance": AnswerKey("points", (640, 480), targets=(A, B)),
    "box": AnswerKey("box", (640, 480), targets=(A,)),
    "existence": AnswerKey("point", (640, 480), may_decline=True, words="none"),
    "attribute_existence": AnswerKey("point", (640, 480), may_decline=True, targets=(A,)),
    "counting": AnswerKey("count", (640, 480), words="2"),
}


@pytest.mark.parametrize(
    ("kind", "reply", "expected"),
    [
        ("name_point", "[[100, 200], [200, 100]]", {"name_point": 1}),
        ("name_point", "[[150, 150], [201, 150]]", {"name_point": 0, "hit_rate": 0.5, "miss_distance": 1 / 640}),
        ("name_point", "[]", {"name_point": 0}),
        ("name_point", "[100, 100, 200, 200]", {"name_point": 0}),
        ("every_instance", "[[175, 150], [120, 150]]", {"every_instance": 1}),  # a greedy match would fail
        ("every_instance", "[[110, 150], [120, 150]]", {"every_instance": 0, "hit_rate": 1}),
        ("every_instance", "[[175, 150]]", {"every_instance": 0}),
        ("every_instance", "[[110, 150], [250, 150], [175, 150]]", {"every_instance": 0}),
        ("box", "[100, 100, 200, 149]", {"box_iou_0.5": 0, "box_iou_0.75": 0, "iou_0.25": 1}),
        ("box", "[100, 100, 200, 150]", {"box_iou_0.5": 1, "box_iou_0.75": 0}),
        ("box", "[100, 100, 200, 175]", {"box_iou_0.5": 1, "box_iou_0.75": 1, "iou_0.9": 0}),
        ("box", "[[0, 0, 9, 9], [100, 100, 200, 200]]", {"box_iou_0.5": 0}),
        ("box", "there", {"box_iou_0.5": 0, "box_iou_0.75": 0}),
        ("existence", "I see no such thing.", {"existence": 1, "correctly_declined": 1, "hallucinated": 0}),
        ("existence", "none, unless [[5, 5]]", {"existence": 0, "correctly_declined": 0, "hallucinated": 1}),
        ("attribute_existence", "none", {"attribute_existence": 0, "missed": 1, "hallucinated": None}),
        ("attribute_existence", "[[5, 5]]", {"attribute_existence": 0, "missed": 0}),
        ("counting", "2.", {"counting": 1}),
        ("counting", "12", {"counting": 0}),
    ],
)
def test_the_papers_rules(kind, reply, expected):
    benchmark = RobotGrounding(name="", rule="", questions=[], convention="xy_pixel")
    metrics = benchmark.score(Question("q", kind, "", "", (), KEYS[kind]), reply).metrics
    assert {name: metrics.get(name) for name in expected} == pytest.approx(expected)


def test_the_same_questions_keep_their_version():
    """It hashes their repr, so renaming a class or a field would set every stored benchmark apart from its rebuild."""
    key = AnswerKey(
        "point", (8, 6), targets=(Target((1.0, 2.0, 3.0, 4.0)),), given=(GivenBox((1, 2, 3, 4), 0, (8, 6)),)
    )
    asked = ("cross_view.point", "{}", "Where?", "[[1, 2]]")
    question = StoredQuestion("id", "cross_view", "d", "e", ("a", "b"), *asked, key, "dataset")
    assert version_of({"d": ["e"]}, [question]) == "aa2af2d20f89"
