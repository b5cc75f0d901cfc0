"""Judging whole episodes against boxes on some of their keyframes."""

import json

import pytest

from groundmill.errors import BadInput
from groundmill.quality.labelled_set import LabelledEpisodes
from groundmill.quality.metrics import score_boxes
from groundmill.settings.schema import DatasetSettings, DecideSettings
from tests.support.lerobot_writer import CAMERAS, LAYOUTS, RADIUS, SIZE, write_lerobot
from tests.support.workspaces import WorkspaceDriver


def write_labels(path, *images, scale=1):
    """Episode 0's discs, and a cup that is not there."""
    discs = [*LAYOUTS[0], ("cup", 20, 40)]
    content = {
        "images": [
            {"id": number, "width": SIZE[0] * scale, "height": SIZE[1] * scale, "frame_index": 0} | image
            for number, image in enumerate(images)
        ],
        "annotations": [
            {
                "image_id": 0,
                "category_id": name,
                "bbox": [scale * v for v in (x - RADIUS, y - RADIUS, 2 * RADIUS, 2 * RADIUS)],
            }
            for name, x, y in discs
        ],
        "categories": [{"id": "cup", "name": "mug", "synonyms": ["cup"]}, {"id": "banana", "name": "banana"}],
    }
    path.write_text(json.dumps(content), encoding="utf-8-sig")
    return path


@pytest.fixture(scope="module")
def annotated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("labelled-frames")
    mill = WorkspaceDriver(folder / "workspace", root := write_lerobot(folder / "discs"), keyframes={"budget": 3})
    return DatasetSettings(name="discs", path=str(root)), mill.annotate_in_process()


@pytest.mark.parametrize("scale", [1, 2])
@pytest.mark.parametrize(
    "where",
    [
        {"episode": 0},
        {"episode": "0", "camera": CAMERAS[0]},
        {"recording": f"videos/chunk-000/{CAMERAS[0]}/episode_000000.mp4"},
    ],
)
def test_an_episode_is_judged_on_its_labelled_keyframes_alone(annotated, tmp_path, where, scale):
    dataset, job = annotated
    others = {"episode": 0, "frame_index": 1}, {"episode": 1, "dataset": "another"}
    labelled = LabelledEpisodes(dataset, [write_labels(tmp_path / "labels.json", where, *others, scale=scale)])
    (case,) = labelled.cases(job.lake, job.plan)
    assert (labelled.frame_count, len(case.labels.frames), len(case.truths)) == (2, 3, 1)
    score = score_boxes([case], lambda case: DecideSettings())["decide"]
    assert (score.precision.share, score.recall.share) == (1, 3 / 4)


@pytest.mark.parametrize(
    ("image", "message"),
    [
        ({}, "needs an `episode`"),
        ({"episode": 9}, "none of the labelled episodes"),
        ({"episode": 0, "dataset": "another"}, "No labelled image has the `dataset` 'discs'"),
        ({"episode": 0, "width": 0}, "images.0.width"),
    ],
)
def test_labels_that_fit_nothing_are_refused(annotated, tmp_path, image, message):
    with pytest.raises(BadInput, match=message):
        LabelledEpisodes(annotated[0], [write_labels(tmp_path / "labels.json", image)])


def test_a_keyframe_may_state_the_gripper_and_the_goal(annotated, tmp_path):
    dataset, job = annotated

    def truth_in(path):
        (case,) = LabelledEpisodes(dataset, [path]).cases(job.lake, job.plan)
        (truth,) = case.truths.values()
        return (
            truth.gripper,
            [each.label for each in truth.objects if each.object_id in truth.held_ids],
            truth.task_done,
        )

    path = write_labels(tmp_path / "labels.json", {"episode": 0, "gripper": "closed", "task_done": True})
    assert truth_in(path) == ("closed", [], True)
    content = json.loads(write_labels(path, {"episode": 0}).read_text(encoding="utf-8-sig"))
    content["annotations"][-1]["held"] = True
    path.write_text(json.dumps(content))
    assert truth_in(path) == ("holding", ["mug"], None)
