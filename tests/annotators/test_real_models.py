"""Both profiles through the real command, with the real model classes."""

import json

import pytest

from groundmill.imaging import masks
from groundmill.records.geometry import from_answer_scale, iou
from groundmill.simulator.truth import DEMO_DATASET, load_truth
from tests.support.lerobot_writer import write_lerobot
from tests.support.scripted_server import completion, scripted_server
from tests.support.tiny_models import save_tiny_grounding_dino, save_tiny_sam3
from tests.support.workspaces import WorkspaceDriver

pytestmark = pytest.mark.slow


def test_the_cpu_profile_finds_and_names_what_the_simulator_put_there(tmp_path, prefect_url):
    dataset = {"name": "sim", "path": str(DEMO_DATASET), "max_episodes": 1}
    mill = WorkspaceDriver(tmp_path, prefect_url=prefect_url, datasets=[dataset], keyframes={"budget": 1}, stages={})
    mill.run("release", "1.5m")

    truth = load_truth()[0]
    instance_ids = {camera: truth.read_masks(camera)[0] for camera in truth.cameras}

    def as_simulated(label):
        return {"mug": "cup"}.get(label, label)  # its cup has a handle

    def name_at(camera, x, y):
        return truth.instances[instance_ids[camera][int(y), int(x)]].name

    kept = mill.sql(
        "SELECT camera, label, [x1, y1, x2, y2], models FROM objects JOIN frames USING (frame_id) WHERE kept"
    )
    assert {(camera, label) for camera, label, *_ in kept} >= {
        (c, n) for c in truth.cameras for n in ("banana", "plate")
    }
    for camera, label, box, models in kept:
        real = [instance_ids[camera] == each.instance_id for each in truth.things if each.name == as_simulated(label)]
        assert max(iou(box, masks.bounding_box(masks.encode(mask))) for mask in real) > 0.7, (camera, label)
        assert len(models) == 5

    # What each kind of question must point at, in "put the banana on the plate".
    pointed = mill.sql("""
        SELECT camera, answer, CASE
            WHEN family = 'free_space' THEN 'table'
            WHEN family = 'destination' OR (query ->> 'role') = 'receiver' THEN 'plate'
            WHEN family = 'task_role' THEN 'banana'
            ELSE (SELECT label FROM objects WHERE object_id = object_ids[1])
        END
        FROM qa JOIN frames ON frame_id = frame_ids[-1] WHERE answer_form LIKE 'point%'
    """)
    assert len(pointed) >= 6
    for camera, answer, name in pointed:
        assert {name_at(camera, *from_answer_scale(point, (640, 480))) for point in json.loads(answer)} == {
            as_simulated(name)
        }


def test_the_gpu_profile_runs_on_tiny_random_weights(tmp_path, prefect_url):
    save_tiny_grounding_dino(tmp_path / "dino")
    save_tiny_sam3(tmp_path / "sam3")

    def respond(request):
        listing = '{"objects": [{"name": "bowl", "appearance": "blue"}]}'
        return 200, completion(listing if "response_format" in request else "Yes")

    with scripted_server(respond) as server:
        stages = {"detect": {"model": "../dino"}, "segment": {"model": "../sam3"}, "recognise": {"model": "../sam3"}}
        stages |= {stage: {"urls": [server.url]} for stage in ("vocabulary", "verify")}
        root = write_lerobot(tmp_path / "discs", 1)
        mill = WorkspaceDriver(
            tmp_path / "w", root, prefect_url=prefect_url, profile="gpu", keyframes={"budget": 1}, stages=stages
        )
        assert "segment + recognise" in mill.run("release", "1.5m").stderr
    assert mill.sql("SELECT list(name ORDER BY name) FROM vocabulary WHERE source != 'probe'") == [
        (["banana", "bowl", "cup"],)
    ]
    boxes = mill.sql("SELECT object_id FROM detections ORDER BY 1")
    assert boxes and mill.sql("SELECT object_id FROM objects ORDER BY 1") == boxes
    outlined = mill.sql("SELECT object_id FROM segments WHERE mask IS NOT NULL ORDER BY 1")
    assert outlined and mill.sql("SELECT DISTINCT object_id FROM verdicts WHERE is_trusted ORDER BY 1") == outlined
    assert mill.json("audit", "1.5m")["passed"]
