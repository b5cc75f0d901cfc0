"""What is done for every labelled format."""

import math

import numpy as np
import pytest

from groundmill.errors import Unreadable
from groundmill.settings.schema import DatasetSettings
from groundmill.sources.base import Label, LabelledExample, LabelledPicture, LabelledReader
from groundmill.sources.files.base import FolderFiles
from groundmill.sources.labelled.source import LabelledSource
from tests.support.labelled_sets import coverage, expression_boxes, imported, write_image


class OneImage(LabelledReader):
    format = "one-picture"
    picture: LabelledPicture

    @classmethod
    def recognises(cls, files, settings):
        return False

    def episodes(self):
        return ["a"]

    def signature(self, episode):
        return ""

    def read(self, episode):
        return LabelledExample([self.picture])


@pytest.fixture
def source_of(tmp_path):
    def build(*labels, path="a.png", **facts):
        write_image(tmp_path / "a.png")
        reader = OneImage(FolderFiles(tmp_path), DatasetSettings(name="set", path=str(tmp_path)))
        reader.picture = LabelledPicture(path, labels, **facts)
        return LabelledSource(reader)

    return build


@pytest.mark.parametrize(
    ("geometry", "box", "point", "drop_reason"),
    [
        ({"box": (-2, 5, 42, 10)}, (0, 5, 40, 10), None, None),
        ({"box": (35, 5, 90, 10)}, (35, 5, 40, 10), None, "outside_picture"),
        ({"box": (10, 5, 4, 10)}, (10, 5, 4, 10), None, "unusable_annotation"),
        ({"box": (1, 1, math.nan, 4)}, (0, 0, 0, 0), None, "unusable_annotation"),
        ({}, (0, 0, 0, 0), None, "unusable_annotation"),
        ({"point": (41, 3)}, (40, 3, 40, 3), (40, 3), None),
        ({"point": (60, 3)}, (40, 3, 40, 3), None, "outside_picture"),
        ({"box": (1, 1, 5, 5), "point": (math.nan, 3)}, (1, 1, 5, 5), None, None),
        ({"mask": np.ones((30, 40), bool)}, (0, 0, 40, 30), None, None),
        ({"mask": np.ones((40, 30), bool)}, (0, 0, 0, 0), None, "mask_of_another_size"),
        ({"mask": np.zeros((30, 40), bool)}, (0, 0, 0, 0), None, "not_visible"),
        ({"box": (1, 1, 5, 5), "kind": "ignore"}, (1, 1, 5, 5), None, "crowd_or_ignore"),
    ],
)
def test_a_label_is_kept_or_leaves_its_name_unknown(source_of, geometry, box, point, drop_reason):
    labels = imported(source_of(Label("cup", **geometry), complete=["cup", "fork"]))
    assert [(each.box, each.point, each.drop_reason) for each in labels.objects] == [(box, point, drop_reason)]
    assert coverage(labels) == {"absent": {"fork"}} | ({} if drop_reason else {"complete": {"cup"}})


def test_a_nameless_skipped_label_leaves_every_name_unknown(source_of):
    assert not imported(source_of(Label(None, unusable="damaged"), complete=["cup"])).coverage


def test_a_label_saved_twice_is_not_counted_twice(source_of):
    labels = imported(source_of(*[Label("cup", key, (1, 1, 5, 5)) for key in "ab"], complete=["cup"]))
    assert [each.drop_reason for each in labels.objects] == [None, "duplicate"]
    assert not labels.coverage


def test_only_expressions_with_one_sure_answer_are_kept(source_of):
    cups = [Label("cup", key, (x, 1, x + 5, 5)) for key, x in [("a", 0), ("b", 9), ("c", 18), ("c", 27), ("out", 99)]]
    expressions = [("left", ["a", "a"]), ("Left ", ["a"]), ("cup", ["a"]), ("Cup", ["b"]), ("shared key", ["c"])]
    expressions += [("lost one", ["a", "out"]), ("unknown key", ["z"]), (" ", ["a"]), ("fork", [])]
    labels = imported(source_of(*cups, expressions=expressions))
    assert expression_boxes(labels) == {"left": [(0, 1, 5, 5)], "fork": []}
    assert len(labels.expressions) == 2


def test_the_fingerprint_follows_the_labels(source_of):
    first, same, moved = (source_of(Label("cup", box=(1, 1, 5, y))).fingerprint("a") for y in (5, 5, 6))
    assert first == same != moved


def test_an_absent_image_is_named(source_of):
    with pytest.raises(Unreadable, match=r"listed but absent: b\.png"):
        source_of(path="b.png").length("a")
