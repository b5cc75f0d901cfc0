"""A workspace's own stage, and what the loop promises to any stage."""

import re
import sys

import pytest
from ruamel.yaml import YAML

from groundmill.annotators.pipeline import annotator_hash, pipeline_of
from groundmill.annotators.stage import Stage
from groundmill.errors import BadInput, ServerDown
from groundmill.records.labels import Term
from groundmill.settings.schema import Settings
from groundmill.tasks.planning.dry_run import forecast
from tests.support.lerobot_writer import write_lerobot
from tests.support.manual import code_in
from tests.support.processes import REPOSITORY
from tests.support.workspaces import WorkspaceDriver


def workspace(tmp_path, episodes=2, **settings):
    discs = write_lerobot(tmp_path / "discs", episodes)
    return WorkspaceDriver(tmp_path / "workspace", discs, keyframes={"budget": 1}, **settings)


def pending(driver):
    return [each.stage for each in forecast(driver.scanned_job()).stages]


def test_the_documented_stage_adds_boxes_and_reruns_only_what_follows_it(tmp_path, monkeypatch):
    (tmp_path / "fixtures.py").write_text(code_in("docs/guides/own-stage.md", "python"))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "fixtures", raising=False)
    driver, from_here_on = workspace(tmp_path), ["fixtures", "segment", "recognise", "verify", "witness", "decide"]
    driver.annotate_in_process()
    boxes, objects = driver.sql("FROM detections ORDER BY ALL"), driver.sql("FROM objects ORDER BY ALL")

    driver.configure(**YAML(typ="safe").load(code_in("docs/guides/own-stage.md", "yaml")))
    assert pending(driver) == from_here_on
    driver.annotate_in_process()
    assert driver.sql("FROM detections WHERE name != 'bin' ORDER BY ALL") == boxes
    added = "SELECT episode, box FROM detections SEMI JOIN objects USING (object_id) WHERE name = 'bin' ORDER BY 1"
    assert driver.sql(added) == [(episode, [4, 108, 60, 126]) for episode in "01"]
    assert pending(driver) == []

    measured_under = annotator_hash(driver.scanned_job().settings)
    monkeypatch.setitem(sys.modules["fixtures"].BOXES, "another camera", {})
    assert annotator_hash(driver.scanned_job().settings) != measured_under
    assert pending(driver) == from_here_on
    driver.configure(own_stages=[])
    assert pending(driver) == []
    driver.annotate_in_process()
    assert driver.sql("FROM objects ORDER BY ALL") == objects


class InBatches(Stage):
    name, after, reads, writes = "batches", "vocabulary", ("vocabulary",), ("vocabulary",)
    episodes_per_batch = 3
    fault = None

    def run(self, episodes):
        self.batches.append(sorted(each.episode for each in episodes))
        super().run(episodes)

    def annotate(self, labels):
        labels.vocabulary.append(Term("top", "widget", "", "list"))
        if labels.episode == "1":
            raise self.fault


@pytest.fixture
def in_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(InBatches, "batches", [], raising=False)
    return workspace(tmp_path, 3, own_stages=[f"{__name__}:InBatches"])


def test_one_bad_episode_in_a_batch_fails_alone_and_leaves_no_rows(in_batches, monkeypatch):
    monkeypatch.setattr(InBatches, "fault", ValueError("odd"))
    in_batches.annotate_in_process()
    assert InBatches.batches == [["0", "1", "2"], ["0"], ["1"], ["2"]]
    assert in_batches.sql("SELECT episode FROM vocabulary WHERE name = 'widget' ORDER BY 1") == [("0",), ("2",)]
    assert in_batches.sql("SELECT status, reason FROM episodes ORDER BY episode") == [
        ("done", None),
        ("failed", "batches: ValueError: odd"),
        ("done", None),
    ]


@pytest.mark.filterwarnings("ignore:Pydantic serializer")
@pytest.mark.parametrize(
    ("mistake", "reason"),
    [
        (lambda terms: terms.insert(0, Term("top", "widget", "", "list")), "may only append"),
        (lambda terms: terms.append("widget"), "no valid Term"),
        (lambda terms: terms.append(Term("top", "widget", "", "a hunch")), "no valid Term"),
    ],
)
def test_rows_that_cannot_be_stored_fail_only_their_episode(in_batches, monkeypatch, mistake, reason):
    monkeypatch.setattr(InBatches, "annotate", lambda _, labels: labels.episode == "1" and mistake(labels.vocabulary))
    in_batches.annotate_in_process()
    first, second, third = in_batches.sql("SELECT status, reason FROM episodes ORDER BY episode")
    assert first == third == ("done", None)
    assert second[0] == "failed" and reason in second[1]


@pytest.mark.parametrize(
    ("method", "code", "message"),
    [
        ("__init__", lambda self, path: None, "'batches' cannot be created"),
        ("identity", lambda self: [{"a set"}], "not a list of JSON values"),
        ("load", lambda self: {}["weights"], "batches cannot be loaded: KeyError"),
    ],
)
def test_a_stage_that_cannot_start_is_named(in_batches, monkeypatch, method, code, message):
    monkeypatch.setattr(InBatches, method, code)
    with pytest.raises(BadInput, match=message):
        in_batches.annotate_in_process()


def test_an_outage_ends_the_run_and_fails_no_episode(in_batches, monkeypatch):
    monkeypatch.setattr(InBatches, "fault", ServerDown("gone"))
    with pytest.raises(ServerDown, match="gone"):
        in_batches.annotate_in_process()
    assert in_batches.sql("SELECT DISTINCT status FROM episodes") == [("pending",)]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"name": "detect"}, "a `name` that no other stage has"),
        ({"after": "decide"}, "`after` to be one of keyframes, vocabulary, detect, .*, witness\\."),
        ({"writes": ("detections",)}, "`writes` .* frames, dropped_frames, gripper_events, arm_paths, vocabulary\\."),
        ({"after": "verify", "writes": ("detections",)}, "must come before `segment` or write segments"),
        ({"reads": "frames"}, "`reads` .* must be a tuple"),
    ],
)
def test_a_stage_that_cannot_stand_where_it_says_is_refused(changes, message, monkeypatch):
    for name, value in changes.items():
        monkeypatch.setattr(InBatches, name, value)
    with pytest.raises(BadInput, match=message):
        pipeline_of(Settings(own_stages=[f"{__name__}:InBatches"]))


@pytest.mark.parametrize(
    ("path", "message"),
    [("nowhere:X", "cannot be imported"), ("json:loads", "not a subclass"), (f"{__name__}:Stage", "define annotate")],
)
def test_what_is_no_stage_is_refused(path, message):
    with pytest.raises(BadInput, match=message):
        pipeline_of(Settings(own_stages=[path]))


def test_the_orchestration_names_no_stage():
    names = "|".join([*(stage.name for stage in pipeline_of(Settings())), "import"])
    sources = [*(REPOSITORY / "tasks").rglob("*.py"), *(REPOSITORY / "flows").glob("annotate.py")]
    assert len(sources) > 10
    assert [path.name for path in sources if re.search(rf"[\"']({names})[\"']", path.read_text())] == []
