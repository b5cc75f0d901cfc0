"""All stages at once: sharing out the GPUs, and episodes going from pool to pool."""

import functools
import re
from types import SimpleNamespace
from unittest import mock

import pytest
import ray

from groundmill.executor import InlineExecutor, Resources
from groundmill.lake.tables import StageResult
from groundmill.models.refs import ModelRef
from groundmill.tasks.executors import ray_pool
from groundmill.tasks.executors.pace import Pace
from groundmill.tasks.executors.sizing import Node, size_together
from groundmill.tasks.executors.stage_worker import EpisodeResult
from groundmill.tasks.planning import waves
from tests import stand_ins
from tests.support.lerobot_writer import write_lerobot
from tests.support.workspaces import WorkspaceDriver

SERVER = Node(64, 8, 512 * 2**30)
VIEWS = (
    "episodes",
    "frames",
    "detections",
    "segments",
    "concepts",
    "verdicts",
    "links",
    "objects",
    "coverage",
    "roles",
)


def worker(share=0, seconds=1, count=1000, **more):
    weights = (ModelRef("m", "r"),) * bool(share)
    return SimpleNamespace(resources=Resources(weights, share, seconds, **more), count=count)


def gpu_profile(count=1000, **vlm):
    return [worker(1, 0.14, count, **vlm), worker(0.33, 0.07, count), worker(0.33, 0.25, count), worker(count=count)]


def slots(workers, node=SERVER, max_gpus=None):
    sizes = size_together(workers, [[node]] * len(workers), max_gpus)
    return sizes and [size.gpu_slots or size.replicas for size in sizes]


def test_the_gpus_are_shared_out_by_each_pools_work():
    vision = (3, 4, 5, 6, 7)
    assert slots(gpu_profile()) == [(0, 1, 2), vision, vision * 2, 32]
    assert slots(gpu_profile(), Node(16, 8, 0)) == [(0, 1, 2), vision, vision, 3]  # no core for a second SAM
    assert slots(gpu_profile(), max_gpus=2) == [(0,), (1,), (1, 1), 16]
    assert slots(gpu_profile(replicas=6))[:2] == [(0, 1, 2, 3, 4, 5), (6, 7)]
    assert slots(gpu_profile(count=2)) == [(0, 1), (2, 3), (2, 3), 2]
    few_to_detect = [worker(1, 0.14), worker(1, 0.3, count=10)]
    assert slots(few_to_detect) == [(0, 1, 2, 3, 4, 5, 6), (7,)]


def test_small_models_share_one_gpu_and_fill_it():
    assert slots([worker(0.25), worker(0.25), worker()], Node(16, 1, 0)) == [(0, 0), (0, 0), 8]


@pytest.mark.parametrize("node", [Node(64, 1, 0), Node(64, 0, 0), Node(8, 8, 0)], ids=["one GPU", "none", "few cores"])
def test_what_does_not_fit_together_runs_in_turn(node):
    assert slots(gpu_profile(), node) is None


def test_a_streams_results_share_its_time_on_the_clock_except_for_loading(monkeypatch):
    now = SimpleNamespace(s=0)
    monkeypatch.setattr("groundmill.tasks.executors.pace.time", SimpleNamespace(monotonic=lambda: now.s))
    pace, shares = Pace([SimpleNamespace(name=name, at_once=2) for name in "ab"], episodes=12), []
    for now.s, pool in ((100, 0), (101, 0), (150, 1), (153, 1)):
        episode = EpisodeResult(
            "d", "e", pool, 4, [(StageResult("d", "e", "s", "k", "done"), {})], goes_onward=not pool
        )
        shares += [result.clock_seconds for result in pace.with_clock_time(episode)]
        pace.add(episode)
    assert shares == [4, 1, 4, 3]
    assert "0:00:30 left" in str(pace)


@pytest.mark.parametrize(
    ("error", "is_replaced"),
    [
        (ray.exceptions.OutOfMemoryError("killed by Ray's memory monitor"), True),
        (ray.exceptions.ActorDiedError(), True),
        (ray.exceptions.ObjectLostError("an item", None, ""), False),
    ],
)
def test_a_dead_actor_is_replaced_whatever_killed_it(monkeypatch, error, is_replaced):
    pool = mock.Mock(ray_pool.Pool, **{"start.return_value": {"loading": None}})
    calls = dict.fromkeys(("running", "queued"), ray_pool._Call(pool, 0, ["onward"]))
    monkeypatch.setattr(ray, "get", mock.Mock(side_effect=error))
    assert ray_pool._finish("running", calls, [pool]) is None
    assert list(calls) == ["loading" if is_replaced else "queued"]


class StreamingInline(InlineExecutor):
    def fit_together(self, workers):
        return True


def rows_of(driver):
    return {view: driver.sql(f"FROM {view} ORDER BY ALL") for view in VIEWS}


def test_episodes_enter_where_they_had_stopped_and_end_with_the_same_rows(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("STAND_IN_FAULT", "raise 2")
    in_turn, streamed = (WorkspaceDriver(tmp_path / name, tmp_path / "discs") for name in "ab")
    write_lerobot(tmp_path / "discs", 1)
    streamed.annotate_in_process(until="segment")
    write_lerobot(tmp_path / "discs", 3)
    in_turn.annotate_in_process()
    streamed.annotate_in_process(executor=StreamingInline())
    assert rows_of(streamed) == rows_of(in_turn)
    assert streamed.sql("SELECT status FROM episodes ORDER BY episode") == [("done",), ("done",), ("failed",)]
    assert streamed.sql("SELECT count(*) - count(DISTINCT key) FROM raw.results") == [(0,)]
    assert re.search(r"Annotated at [\d.]+ frames/s; busy: detect \d+%, segment \d+%", capsys.readouterr().err)


class Recording(StreamingInline):
    """Notes each item that a pool gets, and whether its crops were ready."""

    def __init__(self):
        self.calls = []

    def map(self, workers, items, **options):
        for each in workers:
            each.run = functools.partial(self._run, each.run)
        return super().map(workers, items, **options)

    def _run(self, run, item):
        self.calls.append((run.__self__.name.split()[0], len(item), bool(item[0].prepared)))
        return run(item)


def test_a_detectors_batch_spans_episodes_which_then_part_and_are_cropped_off_the_gpu(tmp_path, monkeypatch):
    discs, batches = write_lerobot(tmp_path / "discs", 3), []
    in_turn, streamed = (WorkspaceDriver(tmp_path / name, discs) for name in "ab")
    in_turn.annotate_in_process()

    def detect_each(self, images, terms):
        batches.append(len(images))
        return [self.detect([image], own)[0] for image, own in zip(images, terms, strict=True)]

    monkeypatch.setattr(stand_ins.Detector, "episodes_per_batch", 3)
    monkeypatch.setattr(stand_ins.Detector, "detect_each", detect_each)
    streamed.configure(stages=stand_ins.STAGES | {"detect": stand_ins.STAGES["detect"] | {"batch_size": 100}})
    streamed.annotate_in_process(executor=(executor := Recording()))
    assert rows_of(streamed) == rows_of(in_turn)
    assert streamed.sql("SELECT count(*) FROM frames") == [tuple(batches)]
    by_pool = {"detect": [(3, False)], "segment": [(1, False)] * 3, "verify": [(1, True)] * 3}
    assert {name: [call[1:] for call in executor.calls if call[0] == name] for name in by_pool} == by_pool


@pytest.mark.slow
def test_on_ray_a_model_loads_once_for_all_waves_and_faults_cost_only_their_own(tmp_path, prefect_url, monkeypatch):
    discs, stages = write_lerobot(tmp_path / "discs", 5), {}
    for stage, model, share in (
        ("detect", "a", 0.5),
        ("segment", "b", 0.5),
        ("recognise", "b", 0.5),
        ("verify", "c", 1),
    ):
        (tmp_path / model).mkdir(exist_ok=True)
        (tmp_path / model / "config.json").write_text("{}")
        (tmp_path / model / "model.safetensors").write_text(model)
        stages[stage] = stand_ins.STAGES[stage] | {"model": str(tmp_path / model), "gpu_share": share}
    stages["verify"] |= {"backend": "tests.stand_ins:FailsToStartOnce", "replicas": 2}
    streamed = WorkspaceDriver(tmp_path / "streamed", discs, prefect_url=prefect_url, stages=stages, executor="ray")
    streamed.environment |= {"STAND_IN_FAULT": "crash 3", "CUDA_VISIBLE_DEVICES": "0,1,2"}
    monkeypatch.setattr(waves, "EPISODES_PER_WAVE", 2)
    # The product starts Ray, with its recipe for staying on loopback. Only the counts are made up.
    monkeypatch.setattr(ray, "init", functools.partial(ray.init, num_gpus=3, num_cpus=6))
    assert "verify goes on with one replica fewer" in streamed.run("annotate").stderr
    assert streamed.sql("SELECT episode, reason FROM episodes WHERE status != 'done'") == [
        ("3", "detect: its worker crashed or ran out of memory, twice")
    ]
    assert streamed.take_log().count("load Segmenter") <= 2  # the second time is for the episodes of the crash

    del streamed.environment["STAND_IN_FAULT"]
    streamed.configure(executor="inline")
    streamed.run("annotate")
    (in_turn := WorkspaceDriver(tmp_path / "in turn", discs, stages=stages)).annotate_in_process()
    assert rows_of(streamed) == rows_of(in_turn)
