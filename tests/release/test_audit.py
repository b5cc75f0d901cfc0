import json
import random
import shutil
from dataclasses import replace

import numpy as np
import pytest

from groundmill import names
from groundmill.errors import GroundmillError
from groundmill.imaging import masks
from groundmill.qa_templates.wording import Wording
from groundmill.records.geometry import to_answer_scale
from groundmill.records.labels import SceneObject
from groundmill.release import shards
from groundmill.release.audit import audit_release
from groundmill.release.audit.mix import MAX_ADVANTAGE, Guesser
from groundmill.release.manifest import read_manifest
from groundmill.release.select.candidates import side_of
from groundmill.scoring.asks import Ask
from groundmill.scoring.queries import Query
from tests.support.coco_sets import write_scattered
from tests.support.releases import build, tampered
from tests.support.workspaces import WorkspaceDriver


@pytest.fixture(scope="module")
def mill(tmp_path_factory):
    folder = tmp_path_factory.mktemp("audit")
    mill = WorkspaceDriver(folder / "workspace", datasets=[write_scattered(folder / "discs", 24)])
    mill.annotate_in_process()
    return mill


@pytest.fixture(scope="module")
def published(mill):
    caps = {"near_identical_scenes": None, "family_shares": {"existence": 1}, "questions_per_family": 3}
    return build(mill, families=["category", "position", "count", "existence"], caps=caps, validation_share=0)


def test_a_copied_release_audits_without_its_lake(published, tmp_path):
    result = WorkspaceDriver(tmp_path).json("audit", shutil.copytree(published, tmp_path / "copy"))
    assert (result["passed"], result["answers_checked"]) == (True, read_manifest(published).counts.answers)


def change_turn(template, **changes):
    def tamper(shard):
        index = next(i for i, turn in enumerate(shard.samples) if turn.template == template and turn.answer != "yes")
        shard.samples[index] = replace(shard.samples[index], **changes)

    return tamper


def change_scenes(change):
    def tamper(shard):
        shard.scenes[:] = map(change, shard.scenes)

    return tamper


def swap_images(shard):
    shard.images[0] = replace(shard.images[0], image=shard.images[1].image)


def point_at_the_edge(shard):
    index, turn = next((i, turn) for i, turn in enumerate(shard.samples) if turn.template == "category.point")
    target = next(each for scene in shard.scenes for each in scene.objects if each.object_id == turn.object_ids[0])
    row, column = np.argwhere(masks.decode(target.mask))[0]
    shard.samples[index] = replace(
        turn, answer=json.dumps([to_answer_scale((column + 0.5, row + 0.5), target.mask.size[::-1])])
    )


def add_a_weak(name_for):
    """A rejected detection, named after what a question is about, beside each question's objects."""

    def tamper(shard):
        turn = next(turn for turn in shard.samples if name_for(turn))
        weak = SceneObject(
            "weak", turn.frame_ids[0], name_for(turn), (0, 20, 15, 35), None, 0.2, False, "low_confidence"
        )
        change_scenes(lambda scene: replace(scene, objects=(*scene.objects, weak)))(shard)

    return tamper


def denied(name, relative):
    return lambda turn: turn.answer == "no" and json.loads(turn.query) == {"name": name, "ask": "exists"} and relative


def skew_a_template(shard):
    shard.samples[:] = [turn for turn in shard.samples if turn.answer != "none"]


def drop_a_negative(shard):
    shard.samples.remove(next(turn for turn in shard.samples if turn.answer == "no"))


def count_only_ones(shard):
    shard.samples[:] = [turn for turn in shard.samples if turn.template != "count.number" or turn.answer == "1"]


def box_it_and_then_point(shard):
    boxes = {turn.object_ids: turn for turn in shard.samples if turn.answer_form == "box"}
    again = next(turn for turn in shard.samples if turn.answer_form == "point" and turn.object_ids in boxes)
    box = boxes[again.object_ids]
    shard.samples += [replace(turn, sample_id="twice", turn=number) for number, turn in enumerate((box, again))]


@pytest.mark.parametrize(
    ("tamper", "check"),
    [
        pytest.param(count_only_ones, "balance", id="one count"),
        pytest.param(box_it_and_then_point, "conversations", id="turn given away"),
        pytest.param(change_turn("category.point", answer="[[5, 995]]"), "answers", id="moved point"),
        pytest.param(change_turn("position.box", answer="[0, 0, 500, 500]"), "answers", id="moved box"),
        pytest.param(change_turn("count.number", answer="7"), "answers", id="wrong count"),
        pytest.param(change_turn("existence.yes_no", answer="yes"), "answers", id="flipped negative"),
        pytest.param(
            change_turn("count.number", question="How many forks? Answer with a number."),
            "wording",
            id="other question",
        ),
        pytest.param(change_turn("count.number", object_ids=("x",)), "evidence", id="other objects"),
        pytest.param(change_turn("count.number", query="{}"), "evidence", id="broken query"),
        pytest.param(change_turn("count.number", split="test"), "split", id="other split"),
        pytest.param(change_turn("count.number", turn=9), "samples", id="gap in the turns"),
        pytest.param(change_scenes(lambda scene: replace(scene, coverage=())), "evidence", id="no coverage"),
        pytest.param(point_at_the_edge, "answers", id="point on the edge"),
        pytest.param(add_a_weak(denied("banana", "plantain")), "evidence", id="true negative, by a synonym"),
        pytest.param(add_a_weak(denied("banana", "fruit")), "evidence", id="true negative, by a hypernym"),
        pytest.param(
            add_a_weak(lambda turn: turn.family == "count" and json.loads(turn.query)["name"]),
            "evidence",
            id="doubtful instance",
        ),
        pytest.param(skew_a_template, "balance", id="skewed template"),
        pytest.param(swap_images, "images", id="other image"),
        pytest.param(drop_a_negative, "balance", id="unbalanced"),
    ],
)
def test_the_audit_catches_a_planted_fault_even_under_fresh_checksums(published, tmp_path, tamper, check):
    faults = audit_release(tampered(published, tmp_path, tamper)).faults_by_check
    assert check in faults and "files" not in faults


@pytest.mark.parametrize(
    ("recipe", "check"),
    [
        ({"licences": ["MIT"]}, "recipe"),
        ({"families": ["count"]}, "recipe"),
        ({"domains": ["robot"]}, "recipe"),
        ({"caps": {"samples_per_episode": 2}}, "caps"),
        ({"caps": {"near_identical_scenes": 1}}, "caps"),
        ({"max_turns": 1}, "samples"),
    ],
)
def test_the_audit_holds_a_release_to_its_recipe(published, tmp_path, recipe, check):
    def twin_a_scene(shard):
        shard.scenes.append(replace(shard.scenes[0], scene_id="twin"))

    folder = tampered(published, tmp_path, twin_a_scene, recipe=read_manifest(published).recipe | recipe)
    assert set(audit_release(folder).faults_by_check) == {check}


def test_the_audit_fails_a_target_under_the_recipes_size(published, tmp_path):
    recipe = read_manifest(published).recipe | {"min_target_px": 500}
    faults = audit_release(tampered(published, tmp_path, lambda _: None, recipe=recipe)).faults
    assert any("min_target_px (too_small)" in fault.problem for fault in faults)


def strays_and_disorder(shard):
    shard.samples[0] = replace(shard.samples[0], scene_id="none of them")
    shard.samples[-1] = replace(shard.samples[-1], sample_id=shard.samples[len(shard.samples) // 2].sample_id, turn=0)
    shard.images.append(replace(shard.images[0], frame_id="of no scene"))
    shard.images.reverse()


@pytest.mark.parametrize(
    ("tamper", "checks"), [(lambda shard: None, set()), (strays_and_disorder, {"evidence", "samples", "images"})]
)
def test_a_shard_in_pieces_gets_the_same_audit(published, tmp_path, monkeypatch, tamper, checks):
    whole = audit_release(folder := tampered(published, tmp_path, tamper))
    monkeypatch.setattr(shards, "IMAGE_BYTES_PER_PIECE", 1)
    assert len(list(shards.shard_tables(folder, 0).pieces())) == read_manifest(folder).funnel.scenes.kept
    in_pieces = audit_release(folder)
    assert checks <= set(in_pieces.faults_by_check) and in_pieces.passed == (not checks)
    assert (in_pieces.answers_checked, in_pieces.text_only) == (whole.answers_checked, whole.text_only)


def guessability(answer_of):
    guesser, rng = Guesser(), random.Random(0)
    for image in range(400):
        for name in rng.sample(["cup", "fork", "giraffe", "kite"], 2):
            guesser.add(str(image), f"Is there a {name}?", answer_of(name, rng))
    return guesser.assess()


def test_the_text_only_classifier_finds_a_shortcut_only_where_there_is_one():
    fair = guessability(lambda name, rng: rng.choice(["yes", "no"]))
    assert fair.lower_bound < fair.majority_rate
    # Balanced as a whole, but giraffes are mostly absent.
    skewed = guessability(lambda name, rng: "yes" if rng.random() < (0.7 if name in ("cup", "fork") else 0.3) else "no")
    assert skewed.accuracy == pytest.approx(0.7, abs=0.04)
    assert skewed.majority_rate + MAX_ADVANTAGE < skewed.lower_bound < skewed.accuracy


def test_a_wording_that_gives_the_answer_away_fails_the_audit(published, tmp_path):
    """Every pair is still balanced and every answer right, so only the classifier can see it."""
    wordings = read_manifest(published).wordings

    def tamper(shard):
        for index, turn in enumerate(shard.samples):
            if turn.family == "existence":
                wording = wordings[turn.template][4 * (side_of(turn) == "negative")]
                shard.samples[index] = replace(
                    turn, question=Wording(Query.model_validate_json(turn.query)).fill(wording)
                )

    assert set(audit_release(published).text_only) == {"yes_no_none", "count"}
    assert audit_release(tampered(published, tmp_path, tamper)).faults_by_check == {"shortcuts": 1}


@pytest.mark.parametrize("name", ["samples", "scenes", "images"])
@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_bytes(path.read_bytes()[:-9])])
def test_the_audit_names_a_damaged_file(published, tmp_path, name, damage):
    folder = shutil.copytree(published, tmp_path / "copy")
    damage(folder / f"{name}-00000.parquet")
    assert audit_release(folder).faults[0].where == f"{name}-00000.parquet"


def test_a_failed_audit_exits_with_1(published, tmp_path):
    folder = shutil.copytree(published, tmp_path / "copy")
    content = json.loads((folder / "manifest.json").read_text())
    (folder / "manifest.json").write_text(json.dumps(content | {"version": "0" * 12}))
    assert WorkspaceDriver(tmp_path).json("audit", folder, status=1)["faults_by_check"] == {"version": 1}


def test_a_release_that_fails_its_audit_is_not_published(mill, monkeypatch):
    monkeypatch.setattr(Ask, "write", lambda *_: "3")
    with pytest.raises(GroundmillError, match="failed its audit and was not published"):
        build(mill, "buggy", families=["count"])
    entries = [path.name for path in (mill.folder / "lake/releases").iterdir()]
    assert not any(name == "buggy" or name.startswith(".draft") for name in entries)


def test_a_release_still_passes_after_the_shipped_lexicon_changes(published):
    later = names.SHIPPED.content | {"kinds": {"all": [["bowl", "bottle", "cup", "banana"]]}}
    with names.using(later):
        assert names.interchangeable("bowl", "banana")
        assert audit_release(published).passed


def test_the_audit_covers_the_manifest_the_report_and_stray_files(published, tmp_path):
    folder = shutil.copytree(published, tmp_path / "copy")
    read_manifest(folder).model_copy(update={"models": {"detect": ["other@1"]}}).write(folder)
    (folder / "report.html").rename(folder / "samples-00000 (1).parquet")
    assert {fault.where for fault in audit_release(folder).faults} == {
        "manifest.json",
        "report.html",
        "samples-00000 (1).parquet",
    }


def test_a_mask_that_cannot_be_decoded_is_a_fault(published, tmp_path):
    def tamper(shard):
        scene = shard.scenes[0]
        objects = tuple(replace(each, mask=replace(each.mask, counts=each.mask.counts * 3)) for each in scene.objects)
        shard.scenes[0] = replace(scene, objects=objects)

    assert "files" in audit_release(tampered(published, tmp_path, tamper)).faults_by_check
