"""The nightly run's rules, the dry run and `doctor`."""

import shutil
import subprocess
import time
from types import SimpleNamespace

import pytest

from groundmill.annotators.verify import Verify
from groundmill.errors import OutOfTime, ServerDown
from groundmill.lake.labels import LabelWriter
from groundmill.lake.tables import PlannedEpisode, StageResult
from groundmill.models.refs import ModelRef
from groundmill.settings.schema import StageSettings
from groundmill.settings.workspace import Workspace
from groundmill.tasks.cluster import wait_for_lock
from groundmill.tasks.doctor import examine
from groundmill.tasks.executors import stage_loop
from groundmill.tasks.executors.node_checks import Expectations, findings_here, versions
from groundmill.tasks.planning import backfill, waves
from groundmill.tasks.planning.dry_run import forecast
from groundmill.tasks.planning.plan import AnnotationJob
from groundmill.tasks.planning.waves import Budget
from tests import stand_ins
from tests.support.lerobot_writer import write_lerobot
from tests.support.scripted_server import unused_port
from tests.support.workspaces import WorkspaceDriver, stages_of, without_ray


@pytest.fixture
def mill(tmp_path):
    return WorkspaceDriver(
        tmp_path / "workspace", write_lerobot(tmp_path / "discs"), backfill={"watch": "../incoming", "settle_s": 0}
    )


def test_only_whole_new_datasets_are_listed(mill, tmp_path, monkeypatch, capsys):
    for name in ("discs", "growing", ".hidden", "benchmark"):
        write_lerobot(tmp_path / "incoming" / name, 1)
    (tmp_path / "incoming/notes").mkdir()
    mill.configure(benchmarks=[{"name": "b", "path": "../incoming/benchmark"}])
    with monkeypatch.context() as patch:
        patch.setattr(time, "sleep", lambda _: (tmp_path / "incoming/growing/more.txt").touch())
        assert backfill.list_new_datasets(Workspace.open(mill.folder)) == []
    assert [each.name for each in Workspace.open(mill.folder).datasets] == ["discs", "incoming-discs"]
    assert "growing is not added yet: it is still being written" in capsys.readouterr().err
    backfill.list_new_datasets(Workspace.open(mill.folder))
    assert [each.name for each in Workspace.open(mill.folder).datasets] == ["discs", "incoming-discs", "growing"]


@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
def test_an_episode_that_is_still_being_written_is_left_for_the_next_run(tmp_path, monkeypatch, version):
    mill = WorkspaceDriver(tmp_path / "workspace", write_lerobot(tmp_path / "discs", 2, version))
    mill.annotate_in_process()
    write_lerobot(tmp_path / "discs", 3, version)
    video = max((tmp_path / "discs/videos").rglob("*.mp4"))
    for go_on_writing, expected in ((lambda _: video.write_bytes(video.read_bytes()), "01"), (lambda _: None, "012")):
        monkeypatch.setattr(time, "sleep", go_on_writing)
        backfill.hold_back_growing(job := mill.scanned_job())
        job.lake.adopt_plan(job.plan)
        assert [each.episode for each in backfill.worth_trying(job, job.plan)] == list(expected)


def test_an_episode_that_keeps_failing_is_given_up(mill):
    job, tried = mill.annotate_in_process(until="keyframes"), []
    for _ in range(3):
        with LabelWriter(job.lake) as writer:
            writer.add(
                StageResult("discs", "0", "vocabulary", job.plan[0].stage_keys["vocabulary"], "failed", "x"), None
            )
        tried.append(len(backfill.worth_trying(job, job.plan)))
    assert tried == [2, 2, 1]


def test_a_spent_budget_leaves_episodes_pending_and_not_failed(mill):
    job, budget = mill.annotate_in_process(until="keyframes"), Budget(1)
    loop = stage_loop.StageLoop(job.lake, budget=budget, advance=lambda *_: setattr(budget, "_ends_at_s", 0))
    loop.run_group(stages_of(job, "vocabulary"), job.plan)
    assert mill.sql("SELECT status FROM stages WHERE stage = 'vocabulary' ORDER BY episode") == [
        ("done",),
        ("pending",),
    ]


def test_what_the_models_finished_within_the_budget_is_still_decided(mill):
    job, budget = mill.annotate_in_process(until="verify"), Budget(1)
    loop = stage_loop.StageLoop(job.lake, budget=budget, advance=lambda *_: setattr(budget, "_ends_at_s", 0))
    stage_loop.run_pipeline(job, job.plan, loop)
    assert mill.sql("SELECT status FROM episodes ORDER BY episode") == [("done",), ("pending",)]


def test_max_hours_ends_a_run_as_a_success_and_the_next_does_only_the_rest(tmp_path, prefect_url, monkeypatch):
    mill = WorkspaceDriver(tmp_path / "workspace", write_lerobot(tmp_path / "discs", 3), prefect_url=prefect_url)

    def an_hour_and_a_minute_for_each_detection():
        return 3660 * (mill.log_path.read_text().count("detect ") if mill.log_path.exists() else 0)

    with monkeypatch.context() as patch:
        patch.setattr(waves, "time", SimpleNamespace(monotonic=an_hour_and_a_minute_for_each_detection))
        assert "The time budget is spent" in mill.run("annotate", "--max-hours", 1).stderr
    assert mill.json("status")["episodes"]["pending"] == 3
    mill.run("annotate")
    assert sorted(line for line in mill.take_log() if line.startswith("detect")) == ["detect 0", "detect 1", "detect 2"]
    assert mill.sql("SELECT DISTINCT status FROM episodes") == [("done",)]


def test_a_streak_of_failures_stops_a_served_stage_once_and_not_for_ever(mill, monkeypatch):
    monkeypatch.setattr(stage_loop, "MAX_SERVED_FAILURES_IN_A_ROW", 2)
    monkeypatch.setattr(Verify, "annotate", lambda *_: 1 / 0)
    mill.configure(stages=stand_ins.STAGES | {"verify": {"model": "m", "urls": "http://127.0.0.1:1/v1"}})
    job = mill.annotate_in_process(until="recognise")
    with pytest.raises(ServerDown, match="2 episodes in a row"):
        stage_loop.StageLoop(job.lake).run_group(stages_of(job, "verify"), job.plan)
    stage_loop.StageLoop(job.lake).run_group(stages_of(job, "verify"), job.plan)


def test_the_budget_covers_the_wait_for_another_job(tmp_path):
    with (
        wait_for_lock(tmp_path / "lock", ""),
        pytest.raises(OutOfTime),
        wait_for_lock(tmp_path / "lock", "", Budget(1e-5)),
    ):
        pytest.fail("both hold it")


def test_waves_shrink_to_fit_the_time_left_and_started_episodes_go_first(monkeypatch):
    now_s = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: now_s[0])
    episodes = [PlannedEpisode("d", str(number), "", "", None, None, None, None, {}) for number in range(5000)]
    done = []
    for wave in waves.waves_of(episodes, lambda planned: planned.episode == "4321", Budget(1)):
        done.append([planned.episode for planned in wave])
        now_s[0] += 10 * len(wave)
    assert ("4321" in done[0], len(done[0]), sum(map(len, done))) == (True, 64, 360)


def test_nights(mill, tmp_path, prefect_url):
    mill.environment["PREFECT_API_URL"] = prefect_url
    mill.annotate_in_process()
    (tmp_path / "incoming").mkdir()
    commits = mill.commits()
    with without_ray(mill):
        mill.run("annotate", "--backfill")
    assert (mill.take_log(), mill.commits()) == ([], commits)

    write_lerobot(tmp_path / "incoming/new", 1)
    shutil.move(tmp_path / "discs", tmp_path / "not-mounted")
    mill.environment["STAND_IN_FAULT"] = "out of memory over 2"
    assert "Dataset discs was left as it is" in mill.run("annotate", "--backfill", status=1).stderr
    assert mill.sql("SELECT dataset, count(*) FROM episodes WHERE status = 'done' GROUP BY 1 ORDER BY 1") == [
        ("discs", 2),
        ("new", 1),
    ]
    assert mill.take_log().count("load Detector") == 3  # with batches of 8, 4 and 2


def test_a_backfill_and_a_release_at_once_on_a_damaged_lake(mill, tmp_path, prefect_url):
    mill.environment["PREFECT_API_URL"] = prefect_url
    (tmp_path / "incoming").mkdir()
    mill.annotate_in_process(commit_each=True)
    before = mill.sql("FROM objects ORDER BY ALL")
    min((mill.folder / "lake/tables/concepts").iterdir()).write_bytes(b"PAR1")
    runs = [mill.start(*each, stderr=subprocess.PIPE) for each in (["annotate", "--backfill"], ["release", "1.5m"])]
    said = "".join(each.communicate()[1] for each in runs)
    assert [each.returncode for each in runs] == [0, 0], said
    assert "tables/concepts" in said and mill.take_log() == ["load Recogniser", "load Verifier"]
    assert mill.sql("FROM objects ORDER BY ALL") == before and mill.json("audit", "1.5m")["passed"]


def test_a_dry_run_says_what_a_change_invalidates_and_how_long_it_takes(mill, tmp_path):
    def dry_run():
        job = AnnotationJob(Workspace.open(mill.folder), download=False)
        job.scan(hash_new=False)
        return forecast(job)

    assert (dry_run().pending, dry_run().seconds) == (2, None)
    job = mill.annotate_in_process()
    ((own_s,),) = mill.sql("SELECT sum(seconds) FROM stages WHERE stage = 'verify'")
    assert (dry_run().pending, dry_run().seconds) == (0, 0)
    with LabelWriter(job.lake) as writer:  # two beside the two real ones, and three will be pending
        writer.add(StageResult("other", "0", "verify", "key", "done", seconds=120, at_once=4), None)
        writer.add(StageResult("streamed", "0", "verify", "key", "done", seconds=40, clock_seconds=10), None)
    write_lerobot(tmp_path / "discs", 3)
    mill.configure(stages=stand_ins.STAGES | {"verify": {"backend": "tests.stand_ins:OtherVerifier"}})
    commits, found = (
        len(job.lake.commits),
        {each["stage"]: each for each in mill.json("annotate", "--dry-run")["stages"]},
    )
    assert (found["detect"]["because"], found["verify"]["because"]) == ({"new": 1}, {"settings changed": 2, "new": 1})
    assert (found["verify"]["actor_seconds"], found["verify"]["seconds"]) == pytest.approx(
        [(s + own_s) * 3 / 4 for s in (160, 40)]
    )
    assert len(mill.scanned_job().lake.commits) == commits


def test_doctor_names_everything_that_is_wrong_at_once(mill, tmp_path):
    (tmp_path / "incoming").mkdir()
    mill.annotate_in_process()

    def failed():
        return {each.check for each in examine(Workspace.open(mill.folder)) if each.status == "failed"}

    assert failed() == set()
    broken = {"verify": {"model": "m", "urls": f"http://127.0.0.1:{unused_port()}/v1"}, "segment": {"model": "./none"}}
    mill.configure(stages=stand_ins.STAGES | broken, datasets=[{"name": "gone", "path": "nowhere"}])
    next((mill.folder / "lake/tables/frames").iterdir()).unlink()
    assert failed() == {"dataset gone", "lake", "segment", "verify endpoint"}


def test_a_node_with_another_torch_or_too_small_a_gpu_fails(tmp_path):
    model = ModelRef(str(tmp_path / "big"), "r")
    spec = Verify(StageSettings(backend="vlm", gpu_share=0.5), model)
    expected = Expectations(versions() | {"torch": "1.0"}, [spec], {model: 10**8}, {}, tmp_path)
    for gpu_bytes, too_small in ((2 * 10**8, {"verify GPU memory"}), (3 * 10**8, set())):
        assert {each.check for each in findings_here(expected, [gpu_bytes]) if each.status == "failed"} == {
            "versions"
        } | too_small


def test_the_smoke_test_fails_annotators_that_load_and_cannot_see(tmp_path, prefect_url):
    found = WorkspaceDriver(tmp_path, prefect_url=prefect_url).json("doctor", "--smoke", status=1)
    assert [each["check"] for each in found["findings"] if each["status"] == "failed"] == ["smoke"]
    assert found["smoke"]["proposed"]["recall"]["judged"] == 20  # five objects in each of four frames
