"""Which changes behind a stage's URL annotate a lake again."""

from groundmill.annotators.stage import StageContext
from groundmill.annotators.verify import Verify
from groundmill.settings.workspace import Workspace
from groundmill.tasks.planning.plan import AnnotationJob
from tests import stand_ins
from tests.support.lerobot_writer import write_lerobot
from tests.support.scripted_server import nowhere, scripted_server, weights
from tests.support.workspaces import WorkspaceDriver, stages_of


def test_only_other_weights_change_a_served_stages_key(tmp_path):
    def keys():
        return mill.scanned_job().plan[0].stage_keys

    with scripted_server(nowhere) as server:
        stages = stand_ins.STAGES | {"verify": {"model": "Qwen/Qwen3.5-9B", "urls": [server.url]}}
        mill = WorkspaceDriver(tmp_path / "workspace", write_lerobot(tmp_path / "discs", 1), stages=stages)
        server.weights, workspace = weights(noise=0.1), Workspace.open(mill.folder)
        # As in a lake that has no record of the server's weights yet.
        assert stages_of(AnnotationJob(workspace), "verify") == [Verify.create(StageContext(workspace, {}))]
        first = keys()
        assert keys() == first
        server.weights = weights(0.4, noise=0.1)
        second = keys()
        assert {stage for stage in first if first[stage] != second[stage]} == {"verify", "witness", "decide"}
        server.probes.clear()
        assert stages_of(AnnotationJob(workspace, download=False), "verify")[0].model.revision.startswith("served-")
        assert server.probes == []
    assert keys() == second  # the server is down
