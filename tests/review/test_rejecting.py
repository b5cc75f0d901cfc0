"""`reject`, from the command to the next release. The rejections are test data."""

import json
import shlex
import tarfile
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from groundmill.errors import GroundmillError
from groundmill.lake.gc import collect
from groundmill.lake.repair import set_damage_aside
from groundmill.records.review import Rejection
from groundmill.release.rejected import RejectedAnswers
from groundmill.settings.schema import Settings
from groundmill.settings.workspace import Workspace
from groundmill.util.hashing import answer_id_of
from tests.support.coco_sets import write_tabletops
from tests.support.lakes import lake_of
from tests.support.lerobot_writer import write_lerobot
from tests.support.manual import code_in
from tests.support.releases import build
from tests.support.workspaces import WorkspaceDriver

ANSWERS = "SELECT answer_id, question, answer FROM qa WHERE release = '{}'"


@pytest.fixture
def mill(tmp_path):
    mill = WorkspaceDriver(tmp_path / "workspace")
    mill.configure(datasets=[{"name": "set", "path": str(write_tabletops(tmp_path / "set")), "complete": True}])
    mill.annotate_in_process()
    return mill


def answers(mill, release="r"):
    return {answer_id: rest for answer_id, *rest in mill.sql(ANSWERS.format(release))}


def first(mill, column, where="true"):
    return mill.sql(f"SELECT {column} FROM qa WHERE {where} ORDER BY answer_id")[0][0]


def test_the_guide_goes_from_a_wrong_answer_to_a_release_without_it(mill, prefect_url):
    mill.environment["PREFECT_API_URL"] = prefect_url
    (mill.folder / "recipes").mkdir()
    (mill.folder / "recipes/mine.yaml").write_text("target_samples: 15")
    version = Path(mill.run("release", "mine", "--no-annotate").stdout.strip()).parent.name
    before, wrong = answers(mill, "mine"), first(mill, "answer_id", "answer IN ('no', 'none')")
    assert mill.sql("SELECT count(*) > 0 FROM unasked WHERE reason = 'over_target'") == [(True,)]

    commands = code_in("docs/guides/rejecting.md", "sh").replace("ID", wrong).replace("VERSION", version).splitlines()
    rejected, released, compared = (mill.run(*shlex.split(command)[1:]) for command in commands)

    assert f"mine@{version}" in rejected.stdout
    del before[wrong]
    assert answers(mill, "mine") == before
    assert f"Questions: 0 added, 1 removed, 0 answer changed, {len(before)} unchanged" in compared.stdout
    assert "Rejections account for 1 of the 1 removed" in compared.stdout and "that is a bowl" in compared.stdout
    assert mill.json("diff", f"mine@{version}", "mine")["samples"]["removed"] == 1
    assert "left out as rejected: 1" in released.stderr and "all that the data gives" not in released.stderr
    assert mill.sql("SELECT count(*) FROM unasked WHERE reason = 'rejected'") == [(1,)]
    assert mill.json("audit", "mine")["faults"] == []

    mill.run("reject", "--undo", wrong[:8])
    assert build(mill, "mine", target_samples=15).name == version


@pytest.mark.slow
def test_a_sample_stays_out_under_another_seed_and_grouping(mill):
    build(mill, families=["category"])
    sample = first(mill, "sample_id", "turn = 1")
    own = {each for (each,) in mill.sql(f"SELECT answer_id FROM qa WHERE sample_id = '{sample}'")}
    other = {"families": ["category"], "seed": 7, "max_turns": 1, "caps": {"questions_per_family": 99}}
    build(mill, "other", **other)
    before = answers(mill, "other")
    rows = mill.json("reject", sample, "--why", "it's <blurred>", "--by", "Zoë")
    assert {answer_id_of(row["frame_ids"], row["query"]) for row in rows} == own
    assert mill.sql("SELECT DISTINCT kind, reviewer, reason FROM rejections") == [("sample", "Zoë", "it's <blurred>")]
    build(mill, "other", **other)
    assert own & before.keys() and answers(mill, "other") == {key: before[key] for key in before.keys() - own}


def test_a_frame_leaves_with_its_image_and_nothing_else_does(mill):
    old, frame = build(mill), first(mill, "frame_ids[1]")
    ((shown,),) = mill.sql(f"SELECT count(*) FROM qa WHERE list_contains(frame_ids, '{frame}')")
    assert mill.json("reject", frame, "--why", "caf\udce9")[0]["reason"] == "caf\\udce9"  # typed in Latin-1
    ((caption,),) = mill.sql(f"SELECT 'set, episode ' || episode || ',' FROM frames WHERE frame_id = '{frame}'")
    assert caption in (old / "report.html").read_text()
    new = build(mill)
    found = mill.json("diff", old, new)
    assert (found["images"]["removed"], found["images"]["added"], found["samples"]["added"]) == (1, 0, 0)
    assert [(each["kind"], each["questions"]) for each in found["rejected"]] == [("frame", shown)]
    assert found["questions"]["removed"] == shown
    assert frame not in pq.read_table(new / "images-00000.parquet")["frame_id"].to_pylist()
    assert caption not in (new / "report.html").read_text()
    assert "rejected since" not in mill.run("export", "r", "--format", "trl", "--out", "new").stderr


@pytest.mark.slow
def test_an_object_of_a_dataset_leaves_with_every_answer_that_it_could_make_wrong(mill):
    old = build(mill)
    cups = (
        "SELECT object_id, frame_id FROM objects WHERE label = 'cup' QUALIFY count(*) OVER (PARTITION BY frame_id) = 2"
    )
    cup, frame = mill.sql(cups + " AND object_id IN (SELECT unnest(object_ids) FROM qa) ORDER BY 1")[0]
    mill.run("reject", cup)
    mill.annotate_in_process()
    new = build(mill)
    assert mill.sql("SELECT object_id, drop_reason FROM objects WHERE NOT kept") == [(cup, "rejected")]
    left = mill.sql(f"SELECT query, answer, object_ids FROM qa WHERE frame_ids = ['{frame}']")
    assert left and not any(cup in object_ids for _, _, object_ids in left)
    assert {answer for query, answer, _ in left if json.loads(query).get("name") == "cup"} <= {"yes"}
    found = mill.json("diff", old, new)
    assert [each["rejected_id"] for each in found["rejected"]] == [cup] and not found["questions"]["answer_changed"]

    mill.run("reject", "--undo", cup)
    mill.annotate_in_process()
    assert build(mill) == old


def test_rejections_outlive_new_detections_a_renamed_dataset_and_gc(tmp_path):
    mill = WorkspaceDriver(tmp_path / "workspace", write_lerobot(tmp_path / "discs", 1), keyframes={"budget": 2})
    mill.annotate_in_process()
    build(mill, families=["category", "position"])
    banana = mill.sql("SELECT object_id FROM objects WHERE label = 'banana' ORDER BY 1")[0][0]
    answer = first(mill, "answer_id", "query LIKE '%cup%'")
    (row,) = (each for each in mill.json("reject", banana, answer) if each["query"])
    mill.settings["datasets"][0]["name"] = "renamed"
    mill.configure()
    mill.annotate_in_process()
    collect(lake_of(mill), 0)
    ((new_id, label),) = mill.sql("SELECT object_id, label FROM objects WHERE drop_reason = 'rejected'")
    assert (label, new_id != banana) == ("banana", True)
    workspace = Workspace.open(mill.folder)
    ((frame_ids,),) = mill.sql("SELECT frame_ids FROM rejections WHERE kind = 'answer' AND dataset = 'renamed'")
    assert frame_ids != row["frame_ids"]
    assert RejectedAnswers.of(lake_of(mill), workspace.settings).rejection_of(frame_ids, row["query"])
    # The id of an object that is only in a release now.
    cited = first(mill, "object_ids[1]", "query LIKE '%cup%'")
    assert mill.json("reject", cited)[0]["dataset"] == "renamed"
    mill.annotate_in_process()
    assert mill.sql("SELECT label FROM objects WHERE drop_reason = 'rejected' ORDER BY 1") == [("banana",), ("cup",)]


def test_a_new_benchmark_has_no_rejected_question_frame_or_object(mill):
    build(mill)
    answer = first(mill, "answer_id", "template = 'category.box'")
    frame = first(mill, "frame_ids[1]", f"frame_ids != (SELECT frame_ids FROM qa WHERE answer_id = '{answer}')")
    mill.run(
        "reject", answer, frame, *(each for (each,) in mill.sql("SELECT object_id FROM objects WHERE label = 'fork'"))
    )
    folder = Path(mill.json("hold-out", "b", "--dataset", "set", "--share", 1)["folder"])
    questions = pq.read_table(folder / "questions.parquet").to_pylist()
    assert any(each["template"] == "category.box" for each in questions)
    assert answer not in {answer_id_of(each["frame_ids"], each["query"]) for each in questions}
    assert not [each for each in questions if frame in each["frame_ids"] or "fork" in each["query"]]


def marked(*box):
    return {"ask": "point", "mark": {"box": box, "image": 0}}


def choice(*options):
    return {"ask": "point", "name": "cup", "options": options}


def said(text, *at):
    return {"ask": "text", "said": text, "said_at": at}


@pytest.mark.parametrize(
    ("rejected", "asked", "is_covered"),
    [
        ({"ask": "point", "name": "cup"}, {"name": "cup", "ask": "point"}, True),
        ({"ask": "point", "name": "cup"}, {"ask": "box", "name": "cup"}, False),
        ({"ask": "point", "name": "cup"}, {"ask": "point", "name": "cup", "attribute": "red"}, False),
        ({"ask": "count", "name": "pringles"}, {"ask": "count", "name": "can"}, True),
        ({"ask": "count", "name": "can"}, {"ask": "count", "name": "pringles"}, False),
        ({"ask": "path", "task": "put it"}, {"ask": "path", "task": "Put it."}, True),
        (marked(100, 100, 200, 200), marked(104, 98, 203, 200), True),
        (marked(100, 100, 200, 200), marked(180, 100, 280, 200), False),
        (choice({"text": "1"}, {"text": "2"}), choice({"text": "3"}, {"text": "1"}, {"text": "0"}), True),
        (choice({"name": "cup"}), choice({"mark": {"box": [1, 1, 2, 2]}}), False),
        (choice({"name": "cup"}), {"ask": "point", "name": "cup"}, False),
        ({"ask": "point", "name": "001_pringles"}, {"ask": "point", "name": "can"}, True),
        (said("Who?", 0, 1), said("Who?", 3, 1), True),
        (said("Who?", 0, 1), said("And why?", 0, 2), True),
        (said("Who?", 0, 1), said("What?", 0, 0), False),
        (said("Who?", 0, 1), said("And why?", 1, 2), False),
    ],
)
def test_which_questions_are_the_rejected_one(rejected, asked, is_covered):
    settings = Settings(datasets=[{"name": "d", "path": "d", "rename": {"pringles": "can"}}])
    found = RejectedAnswers([Rejection("1", "answer", "d", "0", ("f",), "ann", "", "", json.dumps(rejected))], settings)
    assert bool(found.rejection_of(["f"], json.dumps(asked))) == is_covered
    assert not found.rejection_of(["g"], json.dumps(asked))


def test_bad_input_stores_nothing_and_rejecting_again_keeps_the_first_word(mill):
    build(mill)
    sample, frame, commits = first(mill, "sample_id"), first(mill, "frame_ids[1]"), mill.commits()
    for arguments, message in [
        ([], "Give the id"),
        (["cup"], "is not an id"),
        ([frame[:7]], "is not an id"),
        ([frame, "f" * 24], "No sample, answer, object or frame"),
        ([f"{sample}:99"], "numbered 0 to"),
        ([f"{frame}:0"], "only a sample has turns"),
        ([frame, "--release", "s"], "no release named"),
        ([frame, "--undo"], "Nothing is rejected under"),
        ([frame, "--list"], "--list takes no id"),
    ]:
        assert message in mill.run("reject", *arguments, status=2).stderr
    assert mill.commits() == commits and "Nothing is rejected" in mill.run("reject", "--list").stdout
    answer = first(mill, "answer_id", f"sample_id = '{sample}' AND turn = 0")
    mill.run("reject", f" {sample.upper()}:0 ", "--why", "first")
    assert "already" in mill.run("reject", answer, "--why", "second").stdout
    assert [(each["rejected_id"], each["reason"]) for each in mill.json("reject", "--list")] == [(answer, "first")]
    assert "1 of the release's answers" in mill.run("export", "r", "--format", "trl", "--out", "old").stderr
    mill.run("reject", "--undo", f"{sample}:0", "--by", "bo")
    assert mill.json("reject", "--list") == []
    assert mill.sql("SELECT reviewer FROM raw.rejections WHERE is_undone") == [("bo",)]


def test_a_damaged_rejection_is_never_set_aside(mill):
    mill.run("reject", mill.sql("SELECT frame_id FROM frames")[0][0])
    assert json.loads((mill.folder / "lake/lake.json").read_text())["format_version"] == 3
    next((mill.folder / "lake/tables/rejections").iterdir()).write_bytes(b"PAR1")
    with pytest.raises(GroundmillError, match="`groundmill reject` again"):
        set_damage_aside(lake_of(mill))


def test_a_sample_of_the_first_release_format_can_be_rejected(tmp_path):
    mill = WorkspaceDriver(tmp_path)
    with tarfile.open(Path(__file__).parents[1] / "stored/format-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    sample = first(mill, "sample_id")
    stored = mill.sql(f"SELECT question, answer FROM qa WHERE sample_id = '{sample}'")
    assert sorted((each["question"], each["answer"]) for each in mill.json("reject", sample)) == sorted(stored)
