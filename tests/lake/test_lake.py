import errno
import json
import shutil

import pyarrow.parquet as pq
import pytest
from pycocotools import mask as coco_mask

from groundmill.errors import BadInput, GroundmillError
from groundmill.lake.commits import Lake
from groundmill.lake.index import connect
from groundmill.lake.labels import StageCache
from groundmill.settings.workspace import Workspace
from groundmill.sources.files.base import FolderFiles
from groundmill.tasks.executors.stage_loop import StageLoop
from groundmill.tasks.planning.plan import stored_plan
from tests import stand_ins
from tests.support.lakes import copy_of
from tests.support.lerobot_writer import CAMERAS, write_lerobot
from tests.support.workspaces import STAGES, WorkspaceDriver, stages_of

CONTRACT = {
    "episodes": "dataset, episode, instruction, status, reason",
    "frames": "frame_id, dataset, episode, camera, frame_index, reason, width, height, source_path, image",
    "objects": "object_id, frame_id, label, x1, y1, x2, y2, mask, score, origin, kept, drop_reason",
    "qa": "release, version, split, sample_id, turn, frame_ids, family, template, question, answer, answer_form, "
    "object_ids, query",
}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lake")
    mill = WorkspaceDriver(folder / "it's [a] work*space", write_lerobot(folder / "discs"))
    mill.annotate_in_process()
    return mill


@pytest.fixture
def mill(original, tmp_path):
    return copy_of(original, tmp_path)


def pending(mill):
    job = mill.scanned_job()
    results = StageCache(job.lake, job.plan)
    to_do = {each.episode: results.stages_to_do(each) for each in job.plan}
    return {episode: [stage for stage in STAGES if stage in stages] for episode, stages in to_do.items() if stages}


@pytest.mark.parametrize("view", CONTRACT)
def test_an_empty_lake_has_the_views_and_is_not_created_by_reading(tmp_path, view):
    assert WorkspaceDriver(tmp_path).sql(f"SELECT {CONTRACT[view]} FROM {view}") == []
    assert not (tmp_path / "lake").exists()


def test_the_views_hold_pixel_boxes_coco_masks_and_real_paths(original):
    ((x1, y1, x2, y2, mask, path),) = original.sql(
        "SELECT x1, y1, x2, y2, mask, source_path FROM objects JOIN frames USING (frame_id) "
        "WHERE label = 'banana' AND frame_index = 0"
    )
    assert (x1, y1, x2, y2) == pytest.approx((28, 78, 53, 103), abs=1.5)
    assert list(coco_mask.toBbox(mask)) == [x1, y1, x2 - x1, y2 - y1]
    assert path == str(original.folder.parent / f"discs/videos/chunk-000/{CAMERAS[0]}/episode_000000.mp4")


def test_work_done_twice_shows_once(mill, tmp_path):
    before = mill.sql("FROM objects ORDER BY ALL"), mill.sql("FROM frames ORDER BY ALL")
    other = WorkspaceDriver(tmp_path / "other", **mill.settings)
    other.annotate_in_process()
    for name in ("tables", "commits"):
        shutil.copytree(other.folder / "lake" / name, mill.folder / "lake" / name, dirs_exist_ok=True)
    assert mill.sql("SELECT count(*) FROM raw.objects") == [(2 * len(before[0]),)]
    job = mill.scanned_job()
    assert (mill.sql("FROM objects ORDER BY ALL"), mill.sql("FROM frames ORDER BY ALL")) == before
    assert [len(each.frames) for each in StageCache(job.lake, job.plan).read(job.plan, ["frames"], images=False)] == [
        5,
        5,
    ]


def test_a_shard_that_no_commit_names_is_ignored(mill):
    (mill.folder / "lake/tables/objects/99999999999999999999-killed.parquet").write_bytes(b"PAR1 half a shard")
    (mill.folder / "lake/commits/99999999999999999999-killed.json.0.draft").write_text("{")
    assert mill.sql("SELECT count(*) FROM objects") == [(25,)]


def test_a_shard_from_before_a_column_existed_reads_with_its_default(mill):
    (shard,) = (mill.folder / "lake/tables/objects").iterdir()
    pq.write_table(pq.read_table(shard).drop_columns(["kind", "attributes"]), shard)
    job = mill.scanned_job()
    labels = next(StageCache(job.lake, job.plan).read(job.plan, ["objects"], images=False))
    assert {(each.kind, each.attributes) for each in labels.objects} == {("thing", ())}


def test_a_missing_shard_is_named(mill):
    (shard,) = (mill.folder / "lake/tables/objects").iterdir()
    shard.unlink()
    with pytest.raises(GroundmillError, match=shard.name):
        mill.sql("FROM objects")


def test_a_newer_lake_is_refused(mill):
    (mill.folder / "lake/lake.json").write_text(json.dumps({"format_version": 4}))
    with pytest.raises(BadInput, match="format 4"):
        Lake(mill.folder / "lake")


def with_stage(stage, **settings):
    return {"stages": stand_ins.STAGES | {stage: stand_ins.STAGES[stage] | settings}}


@pytest.mark.parametrize(
    ("change", "first_rerun"),
    [
        (with_stage("detect", batch_size=3, replicas=2, gpu_share=0.1), None),
        ({"decide": {"min_confidence": 0.9}}, "decide"),
        (with_stage("verify", backend="tests.stand_ins:OtherVerifier"), "verify"),
        (with_stage("detect", max_boxes=2), "detect"),
        (with_stage("segment", precision="bf16"), "segment"),
        ({"keyframes": {"budget": 3}}, "keyframes"),
    ],
)
def test_a_setting_invalidates_its_own_stage_and_the_later_ones(mill, change, first_rerun):
    original = dict(mill.settings)
    mill.configure(**change)
    assert pending(mill) == ({each: list(STAGES[STAGES.index(first_rerun) :]) for each in "01"} if first_rerun else {})
    mill.annotate_in_process()
    mill.settings = original
    mill.configure()
    assert pending(mill) == {}


def test_a_served_model_is_keyed_by_name_and_revision_and_not_by_url(mill):
    served = {"backend": "vlm", "model": "a/b", "urls": ["http://127.0.0.1:1/v1"]}

    def key(**settings):
        mill.configure(**with_stage("verify", **served | settings))
        return mill.scanned_job().plan[0].stage_keys["verify"]

    assert key() == key(urls=["http://127.0.0.1:2/v1"])
    assert len({key(), key(model="a/c"), key(revision="2")}) == 3


def test_a_model_folder_is_keyed_by_its_content(mill):
    def key(folder, weights):
        (mill.folder / folder).mkdir(exist_ok=True)
        (mill.folder / folder / "config.json").write_text("{}")
        (mill.folder / folder / "model.safetensors").write_bytes(weights)
        mill.configure(**with_stage("verify", model=folder))
        return mill.scanned_job().plan[0].stage_keys["verify"]

    assert key("one", b"a") == key("two", b"a") != key("two", b"b")


def test_moving_a_dataset_and_adding_an_episode_leaves_only_the_new_one(tmp_path):
    mill = WorkspaceDriver(tmp_path / "workspace", write_lerobot(tmp_path / "discs"))
    mill.annotate_in_process()
    shutil.rmtree(tmp_path / "discs")
    mill.configure(datasets=[{"name": "discs", "path": str(write_lerobot(tmp_path / "moved", 3))}])
    assert pending(mill) == {"2": list(STAGES)}


def test_an_unchanged_episode_is_not_read_again(mill, monkeypatch):
    monkeypatch.setattr(
        "groundmill.sources.files.video.VideoStretch.content_hash", lambda self: pytest.fail("rehashed")
    )
    assert pending(mill) == {}


def test_a_passing_disk_error_is_tried_again(tmp_path, monkeypatch):
    mill = WorkspaceDriver(tmp_path / "workspace", write_lerobot(tmp_path / "discs", storage="image"))
    job = mill.scanned_job()

    def stale(*_):
        raise OSError(errno.ESTALE, "Stale file handle")

    monkeypatch.setattr(FolderFiles, "_open", stale)
    job.lake.adopt_plan(job.plan)
    StageLoop(job.lake).run_group(stages_of(job, "keyframes"), job.plan)
    assert mill.sql("SELECT DISTINCT status FROM stages WHERE stage = 'keyframes'") == [("failed",)]


def test_the_stored_plan_honours_filters_and_refuses_other_changes(mill, capsys):
    def stored(**dataset):
        mill.configure(datasets=[{"name": "discs", "path": "offline", **dataset}])
        return [each.episode for each in stored_plan(Lake(mill.folder / "lake"), Workspace.open(mill.folder).settings)]

    assert (stored(), stored(skip_episodes=[0]), stored(max_episodes=1)) == (["0", "1"], ["1"], ["0"])
    assert capsys.readouterr().err == ""
    with pytest.raises(BadInput, match="settings of dataset discs have changed"):
        stored(cameras=["front"])
    mill.configure(**with_stage("verify", backend="tests.stand_ins:OtherVerifier"))
    assert stored() == ["0", "1"] and "other keyframe or model settings" in capsys.readouterr().err


@pytest.mark.parametrize("view", ["frames", "objects", "coverage", "detections"])
def test_no_view_joins_every_row_of_a_commit_to_every_result_of_it(tmp_path, view):
    with connect(Lake(tmp_path)) as database:
        ((_, plan),) = database.execute(f"EXPLAIN (FORMAT JSON) FROM {view}").fetchall()
    assert "written_as" in plan and "commit_id = commit_id" not in plan
