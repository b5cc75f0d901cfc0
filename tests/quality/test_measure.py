"""`measure` and `calibrate` through the real command, and what a release makes of them."""

import contextlib
import json
from dataclasses import replace

import pytest

from groundmill.errors import GroundmillError
from groundmill.lake.commits import Lake
from groundmill.release.build import build_release
from groundmill.release.error_rates import Judged, Measurement, enforce
from groundmill.release.manifest import read_manifest
from groundmill.release.recipe import Recipe
from groundmill.settings.workspace import Workspace
from groundmill.tasks.measure import measurements_for
from tests import stand_ins
from tests.support.lerobot_writer import COLOURS, LAYOUTS, RADIUS, SIZE, picture, write_lerobot
from tests.support.workspaces import WorkspaceDriver


def write_discs(folder, labelled):
    """An image for each list of labelled discs. The stand-ins see every disc that is drawn."""
    folder.mkdir()
    names, images, annotations = ["banana", "cup", "bowl", "bottle"], [], []
    for number, discs in enumerate(labelled):
        picture(number, 0, 0).save(folder / f"p{number}.png")
        images.append({"id": number, "file_name": f"p{number}.png", "width": SIZE[0], "height": SIZE[1]})
        for name, x, y in discs:
            box = [x - RADIUS, y - RADIUS, 2 * RADIUS, 2 * RADIUS]
            annotations.append(
                {"id": len(annotations), "image_id": number, "category_id": names.index(name), "bbox": box}
            )
    categories = [{"id": number, "name": name} for number, name in enumerate(names)]
    (folder / "instances.json").write_text(
        json.dumps({"images": images, "annotations": annotations, "categories": categories})
    )
    return folder


def release(mill, **recipe):
    workspace = Workspace.open(mill.folder)
    lake = Lake.of(workspace)
    measured = measurements_for(lake, lake.plan(), workspace.settings)
    return build_release(lake, lake.plan(), "r", Recipe(**recipe), workspace, measured)


def test_a_measurement_finds_the_planted_errors_resumes_and_gates_a_release(tmp_path, prefect_url, monkeypatch):
    monkeypatch.setattr("groundmill.release.error_rates.MIN_JUDGED", 8)
    # By these labels, image 0 also has a third cup, and image 1 has no bottle.
    labelled = write_discs(tmp_path / "discs", [[*LAYOUTS[0], ("cup", 20, 40)], LAYOUTS[1][:1], *LAYOUTS])
    recordings = write_lerobot(tmp_path / "recordings")
    mill = WorkspaceDriver(tmp_path / "workspace", recordings, prefect_url=prefect_url, keyframes={"budget": 2})
    mill.annotate_in_process()
    with pytest.raises(GroundmillError, match="too little was measured"):
        release(mill, families=["count"], min_accuracy=0.5)

    found = mill.json("measure", labelled)
    assert (found["boxes"]["precision"], found["boxes"]["recall"]) == (9 / 10, 9 / 10)
    assert list(found["boxes"]["by_stage"]) == ["proposed", "detect", "segment", "recognise", "verify", "decide"]
    counts = found["answers"]["by_family"]["count"]
    # Of those that a release would keep, which has the cups counted in one image only.
    assert (counts["right"], counts["judged"], found["answers"]["counts_of_two_or_more"]["accuracy"]) == (6, 9, 0)
    assert {each["episode"] for each in found["answers"]["wrong"]} == {"p0", "p1"}
    assert mill.sql("SELECT DISTINCT dataset FROM episodes") == [("recordings",)]
    assert mill.take_log()
    assert "90.0%" in mill.run("measure", labelled).stdout
    assert not mill.take_log()

    with pytest.raises(GroundmillError, match=r"min_accuracy 80\.0%, and on discs .* 66\.7%"):
        release(mill, families=["count"], min_accuracy=0.8)
    assert not (mill.folder / "lake/releases/r").exists()
    folder = release(mill, families=["count"], min_accuracy=0.6)
    assert [(each.measured_on, each.accuracy.judged) for each in read_manifest(folder).error_rates] == [("discs", 9)]
    assert all("error rate of 33.3%" in (folder / name).read_text() for name in ("README.md", "report.html"))

    mill.configure(decide={"min_confidence": 0.5})
    mill.annotate_in_process()
    assert "No error rate has been measured" in (release(mill, families=["count"]) / "README.md").read_text()


class UnsureOfBottles(stand_ins.Detector):
    def _boxes(self, image):
        return [replace(each, score=0.8) if each.name == "bottle" else each for each in super()._boxes(image)]


def test_calibrating_learns_which_boxes_are_wrong_and_the_next_run_drops_them(tmp_path, prefect_url, monkeypatch):
    monkeypatch.setattr("groundmill.quality.calibration.CURVE_TARGETS", ())
    # By these labels, the only bottle is one that is not drawn.
    no_bottles = [[disc for disc in layout if disc[0] != "bottle"] for layout in LAYOUTS]
    labelled = write_discs(tmp_path / "discs", [[*no_bottles[0], ("bottle", 20, 40)], *(no_bottles * 32)[1:]])
    photos = {"name": "photos", "path": str(write_discs(tmp_path / "photos", LAYOUTS)), "ignore_labels": True}
    mill = WorkspaceDriver(
        tmp_path / "workspace", prefect_url=prefect_url, datasets=[photos | {"vocabulary": [*COLOURS]}]
    )
    mill.configure(stages=stand_ins.STAGES | {"detect": {"backend": f"{__name__}:UnsureOfBottles"}})
    mill.annotate_in_process()
    kept = "SELECT list(DISTINCT label ORDER BY label) FROM objects WHERE kept"
    assert mill.sql(kept) == [(["banana", "bottle", "bowl", "cup"],)]

    found = mill.json("calibrate", labelled, "--precision", 0.95)
    (held_out,) = found["curve"]
    assert (found["saved"], held_out["precision"], held_out["recall"]) == (True, 1, 128 / 129)
    saved = Workspace.open(mill.folder).settings.decide.calibration
    assert (saved.precision, saved.fitted_on) == (0.95, ("discs",))
    mill.take_log()
    mill.run("annotate")
    assert (mill.sql(kept), mill.take_log()) == ([(["banana", "bowl", "cup"],)], [])


def test_a_dataset_with_no_labels_is_refused(tmp_path):
    result = WorkspaceDriver(tmp_path / "workspace").run("measure", write_lerobot(tmp_path / "recordings"), status=2)
    assert "has no labels to measure against" in result.stderr


def rate(right, wrong, **fields):
    answers = [Judged("a", str(n), "top", "start", "count", "?", "1", n < right) for n in range(right + wrong)]
    return Measurement(measured_on="m", images=len(answers), answers=answers, **fields).error_rate(["count"])


@pytest.mark.parametrize(
    ("rates", "datasets", "refusal"),
    [
        ([rate(50, 0, is_own_data=True), rate(50, 50)], ["a"], None),
        ([rate(1, 0, is_own_data=True), rate(50, 50)], ["a"], "50.0%"),
        ([rate(50, 0, is_own_data=True), rate(50, 50)], ["a", "b"], "50.0%"),
        ([rate(50, 0, is_own_data=True)], ["a", "b"], "too little was measured"),
    ],
)
def test_reviews_decide_only_where_there_are_enough_of_every_dataset(rates, datasets, refusal):
    with pytest.raises(GroundmillError, match=refusal) if refusal else contextlib.nullcontext():
        enforce(0.9, rates, datasets, "r")
