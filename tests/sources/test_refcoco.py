import pytest

from groundmill.errors import BadInput
from groundmill.sources import why_no_images
from tests.support.coco_documents import BOX, annotation, document, image
from tests.support.labelled_sets import (
    expression_boxes,
    imported,
    opened,
    write_image,
    write_json,
)

pytestmark = pytest.mark.usefixtures("index_cache")


def ref(text, ann_id, **more):
    return {"image_id": 1, "ann_id": ann_id, "sentences": [{"raw": text, "sent": text.lower()}]} | more


def test_refs_point_at_the_instances_beside_them(tmp_path):
    annotations = [annotation(1), annotation(2, bbox=[0, 0, 5, 5])]
    write_json(tmp_path / "instances.json", document(annotations, [image(1, "COCO_train2014_000000000001.jpg")]))
    write_image(tmp_path / "train2017/000000000001.jpg")
    refs = [ref("Big cup", "1", split="testA"), ref("both", [1, 2]), ref("dog", [-1], no_target=True)]
    refs += [ref("lost one", [1, 9]), ref("unclear", []), ref("contrary", [1], no_target=True)]
    write_json(tmp_path / "grefs(unc).json", refs)
    source = opened(tmp_path)
    assert source.format == "refcoco"
    assert expression_boxes(imported(source)) == {"Big cup": [BOX], "both": [BOX, (0, 0, 5, 5)], "dog": []}
    assert "testA" in " ".join(source.reader.notes)


def test_refs_need_their_instances(tmp_path):
    write_json(tmp_path / "refs.json", [ref("cup", 1)])
    with pytest.raises(BadInput, match=r"instances\.json is missing"):
        opened(tmp_path)


def test_a_pickle_is_refused_with_the_way_to_convert_it(tmp_path):
    write_json(tmp_path / "instances.json", document([annotation(1)]))
    (tmp_path / "refs(unc).p").write_bytes(b"never opened")
    with pytest.raises(BadInput, match=r"refs\(unc\)\.p is a pickle.*json\.dump.*refs\(unc\)\.json"):
        opened(tmp_path)
    assert opened(tmp_path / "instances.json").format == "coco"
    write_json(tmp_path / "refs(unc).json", [ref("cup", 1)])
    assert opened(tmp_path).format == "refcoco"


def test_a_row_without_a_box_does_not_say_that_nothing_matches(tmp_path):
    boxes = {"pass the cup": list(BOX), "I need the cup": list(map(str, BOX)), "no box": None, "xywh": [10, 5, 4, 4]}
    rows = [{"image": "a.png", "problem": text, "instruction": "", "bbox": box} for text, box in boxes.items()]
    write_json(tmp_path / "test.json", rows)
    write_image(tmp_path / "images/a.png")
    labels = imported(opened(tmp_path))
    assert expression_boxes(labels) == {"pass the cup": [BOX], "I need the cup": [BOX]}
    assert [each.drop_reason for each in labels.objects] == [None, "unusable_annotation", "unusable_annotation"]


def test_real_refcocos(shared_data):
    source = opened(shared_data / "labelled/refcocos")
    found = [pair for episode in source.episodes() for pair in expression_boxes(imported(source, episode)).items()]
    assert (len(source.episodes()), len(found), sum(not boxes for _, boxes in found)) == (40, 43, 5)
    assert ("person not holding anything", [(255, 179, 330, 254)]) in found


def test_real_roborefit_rows_say_what_is_missing(shared_data):
    problem = why_no_images(opened(shared_data / "labelled/roborefit-rows"))
    assert "image_0.png is missing, as is every image that roborefit_test.json names" in problem
