"""What a labelled set does not vouch for, and texts that cannot stand in a release, give no question."""

import sys
from dataclasses import replace

import pytest

from groundmill.cli import main
from groundmill.errors import BadInput
from groundmill.lake.scenes import scenes_of
from groundmill.qa_templates.base import NameCounts
from groundmill.quality.labelled_set import LabelledSet
from groundmill.records.turns import Turn, Unasked
from groundmill.release.generate.questions import questions_about
from groundmill.release.recipe import Recipe
from groundmill.release.report import card
from groundmill.scoring.scene_features import with_measurements
from groundmill.settings.schema import DatasetSettings
from groundmill.util.progress import log
from tests.support.labelled_sets import coverage, imported, opened, write_image, write_json

pytestmark = pytest.mark.usefixtures("index_cache")

WHOLE = {"complete": {"cup", "banana"}, "absent": {"fork"}}
PRESUMED = {"presumed": {"cup", "banana"}}
COCOS = {"coco_url": "http://images.cocodataset.org/val2017/1.jpg"}


def write_coco(folder, image=None, category=None, annotation=None, info=None, names=("cup", "banana", "fork")):
    """Two cups and a banana in the first image, and a fork in the second."""
    images = [{"id": n, "file_name": f"{n}.jpg", "width": 400, "height": 200} | (image or {}) for n in (1, 2)]
    shapes = [
        {"bbox": [x, 50, 60, 60], "segmentation": [[x, 50, x + 60, 50, x + 60, 110, x, 110]]}
        for x in (20, 140, 260, 20)
    ]
    annotations = [
        {"id": n, "image_id": picture, "category_id": name} | shapes[n] | (annotation or {})
        for n, (picture, name) in enumerate([(1, 0), (1, 0), (1, 1), (2, 2)])
    ]
    categories = [{"id": n, "name": name} | (category or {}) for n, name in enumerate(names)]
    content = {"images": images, "annotations": annotations, "categories": categories, "info": info or {}}
    write_json(folder / "instances.json", content)
    for path in ("1.jpg", "2.jpg"):
        write_image(folder / path, (400, 200))
    return folder


def questions(source):
    (found,) = scenes_of(imported(source))
    counts = NameCounts.of({(name, name): 1 for name in ("cup", "banana", "fork")})
    rows = list(questions_about(with_measurements(found), Recipe(), counts))
    return [row for row in rows if isinstance(row, Turn)], [row for row in rows if isinstance(row, Unasked)]


@pytest.mark.parametrize(
    ("written", "setting", "expected"),
    [
        ({}, None, PRESUMED),
        ({}, True, WHOLE),
        ({}, False, {}),
        ({"info": {"complete": True}}, None, WHOLE),
        ({"info": {"complete": True}}, False, {}),
        ({"info": {"description": "COCO 2017 Dataset", "url": "http://cocodataset.org"}}, None, PRESUMED),
        ({"info": {"description": "groundmill release 1.5m"}}, None, {}),
        ({"image": COCOS, "category": {"supercategory": "kitchen"}}, None, WHOLE),
        ({"image": COCOS, "category": {"supercategory": "mine"}}, None, PRESUMED),
        ({"image": COCOS, "category": {"supercategory": "kitchen"}, "annotation": {"score": 0.9}}, None, PRESUMED),
        *(
            (
                {
                    "image": {"not_exhaustive_category_ids": [0], "neg_category_ids": [2]},
                    "info": {"description": "groundmill release 1.5m"},
                },
                setting,
                {"complete": {"banana"}, "absent": {"fork"}},
            )
            for setting in (None, True)
        ),
    ],
)
def test_a_coco_file_is_complete_only_if_something_says_so(tmp_path, written, setting, expected):
    assert coverage(imported(opened(write_coco(tmp_path, **written), complete=setting))) == expected


def test_a_file_that_may_be_partial_gives_only_answers_that_more_instances_leave_true(tmp_path):
    whole, _ = questions(opened(write_coco(tmp_path), complete=True))
    turns, unasked = questions(source := opened(tmp_path))
    needing_all = {"count", "position"}
    assert needing_all <= {each.family for each in whole} and "no" in {each.answer for each in whole}
    assert "category" in {each.family for each in turns}
    assert not [each for each in turns if each.family in needing_all or each.answer in ("no", "none")]
    assert needing_all <= {e.template.partition(".")[0] for e in unasked if e.reason == "labels_may_be_partial"}
    assert "--complete" in " ".join(source.reader.notes)


def test_a_set_that_is_measured_against_is_taken_for_the_whole_truth(tmp_path):
    truth = LabelledSet(DatasetSettings(name="set", path=str(write_coco(tmp_path))))
    (found,) = truth.case_of(imported(opened(tmp_path))).truths.values()
    assert [found.state_of(name) for name in ("cup", "fork")] == ["complete", "absent"]


def test_cocos_own_file_keeps_its_coverage(shared_data):
    found = coverage(imported(opened(shared_data / "labelled/coco-val")))
    assert found.keys() == {"complete", "absent"} and len(found["absent"]) > 50


@pytest.mark.parametrize(
    ("question", "answer", "is_kept"),
    [
        ("Please provide the bounding box coordinate of: the cup.", "[0.12, 0.31, 0.45, 0.77]", False),
        ("Describe this region: [0.12,0.31,0.45,0.77].", "A cup.", False),
        ("Find the cup.", "<box>(120,310),(450,770)</box>", False),
        ("Point to the cup.", '<point x="12.5" y="31.0">cup</point>', False),
        ("detect cup", "<loc0123><loc0310><loc0450><loc0770> cup", False),
        ("Point to the cup, in 0-1000 coordinates.", "[[120, 310]]", True),
        ("What does it cost (in 2020)?", "1,250 (or 0.5 a day) [1]", True),
    ],
)
def test_a_conversation_ends_at_coordinates_of_an_unstated_scale(tmp_path, question, answer, is_kept):
    said = ["What is this?", "A kitchen.", question, answer, "And its colour?", "Red."]
    talk = [{"from": ("human", "gpt")[n % 2], "value": text} for n, text in enumerate(said)]
    write_json(tmp_path / "llava.json", [{"image": "1.jpg", "conversations": talk}])
    write_image(tmp_path / "1.jpg")
    turns, unasked = questions(opened(tmp_path))
    assert [each.answer for each in turns] == (said[1::2] if is_kept else ["A kitchen."])
    assert [each.reason for each in unasked] == ["other_coordinates"] * (0 if is_kept else 2)


@pytest.mark.parametrize("control", ["\x1b[2J", "\u202e", "\x9b"])
def test_a_control_character_reaches_no_question(tmp_path, control):
    source = opened(write_coco(tmp_path, names=(f"cup{control}s", "banana", "fork")), complete=True)
    turns, _ = questions(source)
    assert any("banana" in each.question for each in turns)
    assert not any(control in each.question for each in turns)
    (found,) = scenes_of(imported(source))
    found = replace(found, frames=(replace(found.frames[0], instruction=f"pick up the banana{control}"),))
    rows = list(questions_about(found, Recipe(families=["task_role"]), NameCounts()))
    assert rows and all(isinstance(each, Unasked) for each in rows)


def test_a_control_character_is_written_out_in_the_terminal_the_card_and_errors(tmp_path, monkeypatch, capsys):
    name, shown = "cup\x1b[2J\u202e", r"cup\x1b[2J\u202e"
    folder = write_coco(tmp_path / name, names=(name, "banana", "fork"), info={"description": name})
    monkeypatch.chdir(tmp_path)
    for command in ("inspect", "add"):
        monkeypatch.setattr(sys, "argv", ["groundmill", command, str(folder)])
        with pytest.raises(SystemExit, match="0"):
            main()
    log(name)
    captured = capsys.readouterr()
    for text in (captured.out, captured.err, str(BadInput(name)), card.text(name)):
        assert "\x1b" not in text and "\u202e" not in text and "x1b" in text
    assert captured.out.count(shown) >= 4
