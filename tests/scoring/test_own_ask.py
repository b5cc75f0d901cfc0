"""The guide's new ask, from one file in a workspace to a release, its audit, `eval` and the GRPO reward."""

import io
import json
import math
import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from groundmill.errors import BadInput, GroundmillError
from groundmill.evaluation.benchmarks.held_out import load_held_out
from groundmill.evaluation.own_questions import score_reply, truth_of
from groundmill.lake.commits import Lake
from groundmill.qa_templates.registry import FAMILIES, families_of
from groundmill.records.geometry import from_answer_scale, to_answer_scale
from groundmill.records.turns import Turn
from groundmill.release.audit import audit_release
from groundmill.release.build import build_release
from groundmill.release.generate import draft
from groundmill.release.generate.questions import questions_about
from groundmill.release.manifest import read_manifest
from groundmill.release.recipe import Recipe
from groundmill.release.shards import read_shard
from groundmill.scoring.asks import ASKS
from groundmill.scoring.asks.base import DeclaredAsk
from groundmill.scoring.context import SceneView
from groundmill.scoring.judge import EVAL
from groundmill.scoring.pixels import point_on
from groundmill.scoring.queries import query_from
from groundmill.settings.workspace import Workspace
from groundmill.simulator.truth import DEMO_DATASET
from groundmill.tasks.cluster import Cluster
from groundmill.tasks.executors.ray_executor import RayExecutor
from groundmill.training.data.samples import Sample
from groundmill.training.rewards import rewarded_question
from tests.support.random_scenes import NAME_COUNTS, collage
from tests.support.releases import build, tampered
from tests.support.workspaces import WorkspaceDriver

GUIDE = Path(__file__).parents[2] / "docs/guides/own-questions.md"
*_, EXAMPLE = re.findall(r"```python\n(.*?)```", GUIDE.read_text(), re.DOTALL)
RECIPE = {"families": ["closer"], "validation_datasets": ["sim"]}


def with_family(folder, source=EXAMPLE, name="closer"):
    (folder / "qa_templates").mkdir(exist_ok=True)
    (folder / f"qa_templates/{name}.py").write_text(source)
    return folder


def changed(old, new):
    assert old in EXAMPLE
    return EXAMPLE.replace(old, new)


@pytest.fixture(scope="module")
def mill(tmp_path_factory):
    truth = {"name": "sim", "path": str(DEMO_DATASET), "format": "simulator", "max_episodes": 1}
    mill = WorkspaceDriver(with_family(tmp_path_factory.mktemp("workspace")), datasets=[truth])
    mill.annotate_in_process()
    return mill


@pytest.fixture(scope="module")
def release(mill, tmp_path_factory):
    """Copied away from its workspace."""
    return shutil.copytree(build(mill, **RECIPE), tmp_path_factory.mktemp("elsewhere") / "release")


def view_of(turn, shard):
    return SceneView.of(next(each for each in shard.scenes if each.scene_id == turn.scene_id), turn.frame_ids)


def on_the_further(turn, shard):
    view = view_of(turn, shard)
    point = point_on(view.by_id(turn.object_ids[1]), view)
    return point and json.dumps([to_answer_scale(point, view.frame.size)])


def test_each_answer_is_nearer_in_the_depth_map_than_a_point_on_the_other_object(release):
    shard, compared = read_shard(release, 0), 0
    for turn in shard.samples:
        assert re.match(r"Which is closer to the camera, the [\w ]+ or the [\w ]+\? \w+", turn.question)
        if other := on_the_further(turn, shard):
            frame = view_of(turn, shard).frame
            points = (from_answer_scale(json.loads(each)[0], frame.size) for each in (turn.answer, other))
            (fx, _, cx, _, fy, cy, *_), depth = frame.intrinsics, np.asarray(Image.open(io.BytesIO(frame.depth_png_mm)))
            near, far = (depth[int(y), int(x)] * math.hypot((x - cx) / fx, (y - cy) / fy, 1) for x, y in points)
            assert near < far
            compared += 1
    assert compared >= 10


def test_eval_and_the_reward_score_a_reply_without_the_file(release):
    shard = read_shard(release, 0)
    turn = next(each for each in shard.samples if each.turn == 0 and on_the_further(each, shard))
    replies = (f"It is at {turn.answer}.", on_the_further(turn, shard), "none")
    benchmark = load_held_out(release, None)
    question = next(each for each in benchmark.questions if each.question_id == f"{turn.sample_id}-0")
    assert [benchmark.score(question, reply).metrics["score"] for reply in replies] == [1, 0, 0]
    sample = Sample(turn.sample_id, (), ((turn.question, turn.answer),), release / "samples-00000.parquet")
    assert list(map(rewarded_question(sample, 0).reward, replies)) == [1, 0, 0]
    assert all("in pixels" in each.prompt for each in load_held_out(release, "xy_pixel").questions)


def test_a_planted_wrong_answer_fails_the_audit_even_if_it_cites_its_object(mill, release, tmp_path):
    def plant(shard):
        place, turn = next(pair for pair in enumerate(shard.samples) if on_the_further(pair[1], shard))
        shard.samples[place] = replace(turn, answer=on_the_further(turn, shard), object_ids=turn.object_ids[::-1])

    workspace = Workspace.open(mill.folder)
    assert audit_release(release, workspace=workspace).passed
    assert audit_release(tampered(release, tmp_path, plant), workspace=workspace).faults_by_check == {"answers": 1}


def test_without_the_file_the_audit_fails_and_names_it(release):
    audit = audit_release(release)
    assert audit.answers_checked == read_manifest(release).counts.answers
    (fault,) = audit.faults
    assert fault.check == "asks" and "qa_templates/closer.py" in fault.problem


def test_a_release_still_passes_once_a_shipped_family_and_ask_have_its_names(mill, release, monkeypatch):
    monkeypatch.setitem(FAMILIES, "closer", FAMILIES["count"])
    monkeypatch.setitem(ASKS, "closer", ASKS["count"])
    assert audit_release(release, workspace=Workspace.open(mill.folder)).passed


def test_code_that_came_inside_a_release_is_never_run(release, tmp_path):
    folder, trace = shutil.copytree(release, tmp_path / "copy"), tmp_path / "ran"
    WorkspaceDriver(with_family(folder, f"{EXAMPLE}\nopen({str(trace)!r}, 'w').close()"))
    assert audit_release(folder, workspace=Workspace.open(folder)).faults_by_check == {"asks": 1}
    assert not trace.exists()


@pytest.mark.slow
def test_it_runs_in_rays_workers_and_the_command_finds_it(mill, tmp_path, monkeypatch):
    noting = f"        open(f'{tmp_path}/{{__import__(\"os\").getpid()}}.pid', 'w').close()\n        pair = []"
    own = WorkspaceDriver(with_family(tmp_path, changed("        pair = []", noting)), **mill.settings)
    own.configure(datasets=[mill.settings["datasets"][0] | {"max_episodes": 2}])
    own.annotate_in_process()
    monkeypatch.setattr(draft, "PIXELS_PER_BATCH", 1)  # a single batch is not sent to Ray
    lake = Lake.of(workspace := Workspace.open(tmp_path))
    with Cluster(runs_models=False) as cluster:
        built = build_release(lake, lake.plan(), "r", Recipe(**RECIPE), workspace, (), RayExecutor(cluster))
    assert built.name == build(own, **RECIPE).name
    assert {int(path.stem) for path in tmp_path.glob("*.pid")} - {os.getpid()}
    assert own.json("audit", built)["passed"]


FORMS = """
from groundmill.families import Ask, Query, Truth, Unknown, matches

WORDINGS = {"any": {"form": "FORM", "asks": ["Find {target} on the left."]}}

class OnTheLeft(Ask):
    name, form = "on_the_left", "FORM"

    def resolve(self, query, view):
        found = matches(query, view).sure
        left = tuple(each for each in found if each.box[2] < view.frame.width / 2)
        is_too_many = len(left) > 1 and self.shape in ("point", "box")
        if is_too_many or not (left or self.is_two_sided or self.form == "count"):
            return Unknown("several_match")
        return Truth(left, tuple(each for each in found if each not in left))

def propose(subject):
    return (("any", Query(ask="on_the_left", name=name)) for name in subject.instance_counts)
"""


def turns_of(folder, seeds=range(12)):
    family = {"closer": families_of(folder)["closer"]}
    for scene in (collage(seed).scene for seed in seeds):
        yield from ((row, scene) for row in questions_about(scene, Recipe(), NAME_COUNTS, family))


@pytest.mark.parametrize("form", ["point", "box", "points", "count", "yes_no", "point_or_none", "box_or_none"])
def test_in_every_form_the_cited_objects_give_the_key_that_the_code_gives(form, tmp_path):
    folder = with_family(tmp_path, FORMS.replace("FORM", form))
    ask, declared = families_of(folder)["closer"].own_asks["on_the_left"], DeclaredAsk("on_the_left", form, ())
    turns = [(turn, scene) for turn, scene in turns_of(folder) if isinstance(turn, Turn)]
    assert len({turn.answer for turn, _ in turns}) > 1
    for turn, scene in turns:
        query, view = query_from(turn.query), SceneView.of(scene, turn.frame_ids)
        keys = [each.key(query, each.truth_of_turn(turn, query, view), view, EVAL) for each in (ask, declared)]
        assert keys[0].words == keys[1].words and (form == "yes_no" or keys[0] == keys[1])


IN_WORDS = """
from groundmill.families import Ask, Option, Query, Truth, Unknown, matches

WORDINGS = {"any": {"form": "FORM", "asks": ["How wide is {target}?"]}}

class Width(Ask):
    name, form = "width", "FORM"

    def resolve(self, query, view):
        found = matches(query, view).the_one()
        return found if isinstance(found, Unknown) else Truth(references=found.objects, text="20 cm")

def propose(subject):
    options = [Option(text="20 cm"), Option(text="1 m")] if "FORM" == "choice" else None
    return (("any", Query(ask="width", name=name, options=options)) for name in subject.unique_names)
"""


@pytest.mark.parametrize(("form", "right", "wrong"), [("length", "About 0.22 m.", "30"), ("choice", "20 cm", "1 m")])
def test_a_length_and_a_choice_are_scored_with_the_code_and_without(form, right, wrong, tmp_path):
    folder = with_family(tmp_path, IN_WORDS.replace("FORM", form))
    turn, scene = next((turn, scene) for turn, scene in turns_of(folder) if isinstance(turn, Turn))
    view = SceneView.of(scene, turn.frame_ids)
    for asks in (families_of(folder)["closer"].own_asks, {"width": DeclaredAsk("width", form, ())}):
        ask, query, truth = truth_of(turn, view, asks)
        key = ask.key(query, truth, view, EVAL)
        assert [score_reply(key, reply).metrics["score"] for reply in (turn.answer, right, wrong)] == [1, 1, 0]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('name = "closer"', 'name = "count"', "already an ask named count"),
        ('form = "point"', 'form = "path"', "needs a `form` among point, box"),
        ('("other",)', '"other"', "`needs` lists Query's fields"),
        ("def resolve", "def answer", "abstract.*resolve"),
    ],
)
def test_an_ask_that_cannot_be_loaded_is_named_with_the_cause(tmp_path, old, new, message):
    with pytest.raises(BadInput, match=rf"closer\.py.*{message}"):
        families_of(with_family(tmp_path, changed(old, new)))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("pair += found.objects", "pair += found.things", "AttributeError.*things"),
        ('Unknown("no_depth")', "None", "must return Unknown, or a Truth that suits the form point"),
        ('Unknown("no_depth")', "Truth(tuple(pair))", "must return Unknown, or a Truth that suits the form point"),
        (", other=Referent(name=other)", "", "the ask closer needs `other`"),
        (" or {other}", "", "needs {other}"),
    ],
)
def test_an_ask_that_goes_wrong_stops_the_release(tmp_path, old, new, message):
    with pytest.raises(GroundmillError, match=f"The family closer failed on frame .*{message}"):
        list(turns_of(with_family(tmp_path, changed(old, new))))
