"""The gpu profile through the real command, with the real model classes. The demo's test runs the cpu profile."""

from pathlib import Path

import pytest

from tests.support.lerobot_writer import SIZE, write_lerobot
from tests.support.scripted_server import completion, scripted_server
from tests.support.tiny_models import save_tiny_grounding_dino, save_tiny_sam3
from tests.support.workspaces import WorkspaceDriver


@pytest.mark.slow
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
        mill = WorkspaceDriver(tmp_path / "w", root, prefect_url=prefect_url, profile="gpu", stages=stages)
        mill.configure(keyframes={"budget": 1}, executor="ray")
        assert "segment + recognise" in mill.run("release", "1.5m").stderr
    assert mill.sql("SELECT list(name ORDER BY name) FROM vocabulary WHERE source != 'probe'") == [
        (["banana", "bowl", "cup"],)
    ]
    boxes = mill.sql("SELECT object_id FROM detections ORDER BY 1")
    assert boxes and mill.sql("SELECT object_id FROM objects ORDER BY 1") == boxes
    outlined = mill.sql("SELECT object_id FROM segments WHERE mask IS NOT NULL ORDER BY 1")
    assert outlined and mill.sql("SELECT DISTINCT object_id FROM verdicts WHERE is_trusted ORDER BY 1") == outlined
    asked = [request for request in server.requests if "response_format" not in request]
    assert len(server.requests) - len(asked) == 1 and 0 < len(asked) <= len(outlined)
    ((models,),) = mill.sql("SELECT DISTINCT models FROM objects")
    assert {Path(each.partition("@")[0]).name for each in models} == {"Qwen3.5-9B", "dino", "sam3"}
    assert mill.sql("SELECT DISTINCT mask.size FROM segments WHERE mask IS NOT NULL") == [([SIZE[1], SIZE[0]],)]
    assert mill.json("audit", "1.5m")["passed"]
