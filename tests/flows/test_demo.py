"""`groundmill demo`, the README's first command."""

import json
from pathlib import Path

import pytest
from transformers import AutoModelForImageTextToText

from groundmill.cli import demo
from groundmill.imaging import masks
from groundmill.records.geometry import area, from_answer_scale, iou
from groundmill.simulator.truth import load_truth
from tests import stand_ins
from tests.support.tiny_vlms import save_tiny_vlm
from tests.support.workspaces import WorkspaceDriver


class LargestOnly(stand_ins.Detector):
    def _boxes(self, image):
        return sorted(super()._boxes(image), key=lambda each: area(each.box))[-1:]


def run_demo(tmp_path, prefect_url):
    """Returns a driver of the workspace that it made, having checked that the whole job was done there."""
    mill = WorkspaceDriver(tmp_path / "here", prefect_url=prefect_url)
    (mill.folder / "groundmill.yaml").unlink()
    report = Path(mill.run("demo").stdout.strip())
    assert [path.name for path in mill.folder.iterdir() if path != mill.log_path] == ["groundmill-demo"]

    mill.folder /= "groundmill-demo"
    assert mill.sql("SELECT episode, count(*) FROM frames GROUP BY 1 ORDER BY 1") == [("0", 4), ("1", 4)]
    audit = mill.json("audit", "1.5m")
    assert audit["passed"] and audit["samples"]
    assert report.is_file() and report == mill.folder / "lake/releases/1.5m" / audit["version"] / "report.html"
    ((version, steps, model),) = mill.sql("SELECT version, steps, model FROM trainings")
    assert (version, steps) == (audit["version"], 3)
    assert AutoModelForImageTextToText.from_pretrained(mill.folder / "lake" / model).config.model_type == "idefics3"
    return mill


def test_it_goes_from_the_bundled_recordings_to_a_model_and_a_second_run_does_nothing(
    tmp_path, prefect_url, monkeypatch
):
    """With a tiny base model, and stand-ins that know the colour of the simulator's banana."""
    monkeypatch.setattr(stand_ins, "COLOURS", {"banana": (215, 190, 30)})
    training = {"model": save_tiny_vlm("idefics3", tmp_path / "base").name, "packs_per_step": 1, "pack_tokens": 1024}
    stages = stand_ins.STAGES | {"detect": {"backend": f"{__name__}:LargestOnly"}}
    quick = {"stages": stages, "executor": "inline", "training": training}
    lines = "".join(f"{name}: {json.dumps(value)}\n" for name, value in quick.items())
    monkeypatch.setattr(demo, "_SETTINGS", demo._SETTINGS + lines)
    mill = run_demo(tmp_path, prefect_url)

    commits, weights = mill.commits(), mill.weights_written()
    mill.take_log()
    WorkspaceDriver(mill.folder.parent, prefect_url=prefect_url).run("demo")
    assert (mill.take_log(), mill.commits(), mill.weights_written()) == ([], commits, weights)


@pytest.mark.slow
def test_with_real_weights_it_finds_and_names_what_the_simulator_put_there(tmp_path, prefect_url):
    mill, truth = run_demo(tmp_path, prefect_url), load_truth()[0]
    instance_ids = {camera: truth.read_masks(camera)[0] for camera in truth.cameras}
    first_frames = "(FROM frames WHERE episode = '0' AND frame_index = 0)"

    def as_simulated(label):
        return {"mug": "cup"}.get(label, label)  # its cup has a handle

    def name_at(camera, x, y):
        return truth.instances[instance_ids[camera][int(y), int(x)]].name

    kept = mill.sql(
        f"SELECT camera, label, [x1, y1, x2, y2], models FROM objects JOIN {first_frames} USING (frame_id) WHERE kept"
    )
    assert {(camera, label) for camera, label, *_ in kept} >= {
        (c, n) for c in truth.cameras for n in ("banana", "plate")
    }
    for camera, label, box, models in kept:
        real = [instance_ids[camera] == each.instance_id for each in truth.things if each.name == as_simulated(label)]
        assert max(iou(box, masks.bounding_box(masks.encode(mask))) for mask in real) > 0.7, (camera, label)
        assert len(models) == 5

    # What each kind of question must point at, in "put the banana on the plate".
    pointed = mill.sql(f"""
        SELECT camera, answer, CASE
            WHEN family = 'free_space' THEN 'table'
            WHEN family = 'destination' OR (query ->> 'role') = 'receiver' THEN 'plate'
            WHEN family = 'task_role' THEN 'banana'
            ELSE (SELECT label FROM objects WHERE object_id = object_ids[1])
        END
        FROM qa JOIN {first_frames} ON frame_id = frame_ids[-1]
        WHERE answer_form LIKE 'point%' AND answer != '[]'
    """)
    assert len(pointed) >= 6
    for camera, answer, name in pointed:
        assert {name_at(camera, *from_answer_scale(point, (640, 480))) for point in json.loads(answer)} == {
            as_simulated(name)
        }
