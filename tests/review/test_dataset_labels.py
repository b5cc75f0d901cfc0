"""`block`, `rename`, reviews and rejections on a dataset's own labels. The verdicts are test data."""

import shutil
from dataclasses import replace

import pytest

from groundmill.annotators.decide.corrections import correct
from groundmill.lake.scenes import scenes_of
from groundmill.records.labels import Contact, Coverage, EpisodeLabels, Expression
from groundmill.records.review import Mark, Rejection
from groundmill.review.items import expressions_of
from groundmill.review.take import take_verdicts
from groundmill.scoring.asks import ASKS
from groundmill.scoring.context import SceneView, Unknown
from groundmill.scoring.queries import Position, Query
from groundmill.settings.schema import DecideSettings
from tests.support.builders import frame, thing
from tests.support.coco_sets import TABLETOPS, write_tabletops
from tests.support.lakes import lake_of
from tests.support.releases import build
from tests.support.reviews import LEFT, MIDDLE, RIGHT, accepting, ids_of, said, save, send
from tests.support.workspaces import WorkspaceDriver


@pytest.fixture
def mill(tmp_path):
    mill = WorkspaceDriver(tmp_path / "workspace")
    mill.configure(datasets=[{"name": "set", "path": str(write_tabletops(tmp_path / "set")), "complete": True}])
    mill.annotate_in_process()
    return mill


def about(mill, name):
    return mill.sql(f"SELECT count(*) FROM qa WHERE query LIKE '%\"{name}\"%'")[0][0]


def labelled(*objects, absent=()):
    objects = [replace(each, origin="dataset") for each in objects]
    complete = tuple(sorted({each.label for each in objects}))
    coverage = [Coverage("f", complete, "complete", 1, "dataset"), Coverage("f", tuple(absent), "absent", 1, "dataset")]
    return EpisodeLabels("data", "0", [frame()], objects=objects, coverage=coverage)


def answer(labels, ask, **fields):
    """None where it is not asked."""
    view, query = SceneView.of(next(scenes_of(labels)), ["f"]), Query(ask=ask, **fields)
    truth = ASKS[ask].truth(query, view)
    return None if isinstance(truth, Unknown) else ASKS[ask].write(query, truth, view)


def rejection_of(each):
    return Rejection(each.object_id, "object", "data", "0", ("f",), "ann", "", "", label=each.label, box=each.box)


def test_the_lists_apply_without_the_datasets_files(mill, tmp_path, prefect_url):
    old = build(mill, "1.5m")
    assert about(mill, "handbag") and about(mill, "tv")
    assert mill.sql("SELECT DISTINCT stage FROM stages") == [("import",)]
    own = mill.settings["datasets"][0] | {"block": ["Handbags"]}
    mill.configure(decide={"rename": {"tv": "television"}}, datasets=[own])
    shutil.rmtree(tmp_path / "set")
    mill.environment["PREFECT_API_URL"] = prefect_url
    mill.run("release", "1.5m", "--no-annotate")
    assert (about(mill, "handbag"), about(mill, "tv")) == (0, 0) and about(mill, "television")
    assert mill.sql("SELECT DISTINCT label, drop_reason FROM objects WHERE NOT kept") == [("handbag", "blocked")]
    assert any(each["key"] == "settings.datasets.set.block" for each in mill.json("diff", old, "1.5m")["changes"])
    assert mill.sql("SELECT count(*) FROM objects") == [(4 * len(TABLETOPS),)]
    assert mill.sql("SELECT count(*), count(DISTINCT (frame_id, name)) FROM coverage") == [(36, 36)]


def test_a_first_run_applies_the_lists_and_taking_them_away_runs_nothing(tmp_path):
    mill = WorkspaceDriver(tmp_path / "workspace", write_tabletops(tmp_path / "set"), decide={"block": ["cup"]})
    mill.annotate_in_process()
    assert mill.sql("SELECT DISTINCT kept FROM objects WHERE label = 'cup'") == [(False,)]
    results = mill.sql("SELECT count(*) FROM raw.results")
    mill.configure(decide={})
    mill.annotate_in_process()
    assert mill.sql("SELECT DISTINCT kept FROM objects") == [(True,)]
    assert mill.sql("SELECT count(*) FROM raw.results") == results


def test_a_datasets_boxes_are_sent_for_review_and_corrected(mill, tmp_path):
    assert "no dataset named 'other'" in mill.run("review", "send", "--out", "p", "--dataset", "other", status=2).stderr
    mill.run("reject", mill.sql("SELECT frame_id FROM objects WHERE label = 'tv'")[0][0])
    items = send(lake_of(mill), tmp_path / "project", 9)
    assert len(items) == len(TABLETOPS) - 1
    item = next(each for each in items if len(ids_of(each, "cup?")) == 2 and ids_of(each, "person?"))
    save(tmp_path / "project", item, regions=accepting(item, "person?", "cup?"), absent=ids_of(item, "handbag?"))
    take_verdicts(lake_of(mill), tmp_path / "project")
    mill.annotate_in_process()
    assert mill.sql(f"SELECT label, origin, drop_reason FROM objects WHERE frame_id = '{item.id}' ORDER BY x1") == [
        ("cup", "dataset", None),
        ("cup", "dataset", None),
        (None, "review", "rejected_in_review"),
        ("person", "dataset", None),
    ]
    assert mill.sql("SELECT count(*) FROM stages WHERE stage = 'corrections'") == [(1,)]


def test_a_reviewer_is_not_asked_to_deny_what_cannot_be_shown():
    labels = labelled(thing("cup", LEFT), thing("handle", LEFT, kind="part"), thing("fork", (5, 5, 5, 5), point=(5, 5)))
    texts = [each.text for each in expressions_of(labels.frames[0], labels, [])]
    assert texts == ["cup?", "Any other cup?", "Anything else?"]


def test_a_verdict_takes_the_datasets_spelling_and_follows_a_rename():
    labels = labelled(thing("person", LEFT), thing("handbag", MIDDLE), thing("Mugs", RIGHT))
    labels.expressions = [Expression("f", "the bag", (labels.objects[1].object_id,))]
    added = said("added", None, None, Mark("person", (70, 100, 120, 150)), Mark("mug", (200, 140, 240, 190)))
    correct(labels, DecideSettings(rename={"handbag": "bag"}), [added, said("rejected", "handbag", MIDDLE)])
    assert sorted(each.label for each in labels.objects if each.kept) == ["Mugs", "Mugs", "person", "person"]
    assert labels.expressions == []


def test_a_rejected_object_makes_no_other_answer_wrong():
    labels = labelled(thing("cup", LEFT), thing("cup", MIDDLE), thing("banana", RIGHT), absent=["laptop"])
    labels.coverage.append(Coverage("f", ("dog",), "absent", 1, "review"))
    leftmost = {"name": "cup", "position": Position(side="left")}
    assert [answer(labels, "count", name="cup"), answer(labels, "exists", name="laptop")] == ["2", "no"]
    assert answer(labels, "box", **leftmost)
    correct(labels, DecideSettings(), rejections=[rejection_of(labels.objects[0])])
    assert not any(answer(labels, ask, name="cup") for ask in ("count", "point", "points", "point_or_none"))
    assert not (answer(labels, "box", **leftmost) or answer(labels, "exists", name="laptop"))
    assert [answer(labels, "count", name="banana"), answer(labels, "exists", name="dog")] == ["1", "no"]


def test_of_two_overlapping_namesakes_only_the_one_is_rejected_until_ids_change():
    for rejected_id, kept in ((None, [False, True, True]), ("gone", [False, False, True])):
        labels = labelled(thing("cup", LEFT), thing("cup", (15, 10, 65, 60)), thing("plate", (5, 5, 70, 70)))
        rejection = rejection_of(labels.objects[0])
        correct(
            labels, DecideSettings(), rejections=[replace(rejection, rejected_id=rejected_id or rejection.rejected_id)]
        )
        assert [each.kept for each in labels.objects] == kept


def test_a_blocked_object_is_still_in_the_way():
    labels = labelled(thing("mug", LEFT), thing("cup", MIDDLE), thing("obj_000005", RIGHT), absent=["dog"])
    correct(labels, DecideSettings(block=["mug", "obj_000005"]))
    assert not any([answer(labels, "count", name="cup"), *(answer(labels, "exists", name=n) for n in ("mug", "dog"))])

    labels = labelled(thing("cup", LEFT), thing("fork", MIDDLE), thing("left hand", RIGHT, kind="hand"))
    labels.contacts = [Contact("f", labels.objects[2].object_id, each.object_id) for each in labels.objects[:2]]
    correct(labels, DecideSettings(block=["fork"]))
    assert not answer(labels, "box", touched_by="left hand")


@pytest.mark.parametrize(
    ("shown", "absent", "rename", "name", "count", "can_be_boxed"),
    [
        (["tv"], [], {"tv": "television"}, "television", "1", True),
        (["obj_000005"], [], {"obj_000005": "mug"}, "mug", "1", True),
        (["005_soup_can"], [], {"soup can": "can"}, "can", None, True),
        (["handbag"], [], {"handbag": "bag"}, "bag", None, True),
        (["fork"], ["handbag"], {"handbag": "bag"}, "bag", None, False),
        (["cup", "mug"], [], {"mug": "cup"}, "cup", "2", False),
        (["mug"], ["cup"], {"mug": "cup"}, "cup", "1", True),
        (["cup"], ["mug"], {"mug": "cup"}, "cup", "1", True),
        (["fork"], ["mug", "cup"], {"mug": "cup"}, "cup", "0", False),
        (["fork", "dog", "dog"], [], {"fork": "dog", "dog": "fork"}, "fork", "2", False),
    ],
)
def test_renaming_claims_no_more_than_the_dataset_did(shown, absent, rename, name, count, can_be_boxed):
    labels = labelled(*map(thing, shown, (LEFT, MIDDLE, RIGHT)), absent=absent)
    correct(labels, DecideSettings(rename=rename))
    assert (answer(labels, "count", name=name), bool(answer(labels, "box", name=name))) == (count, can_be_boxed)
