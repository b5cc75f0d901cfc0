"""A release whose samples show two instants: its shards, its audit, and the scores of replies to it."""

from dataclasses import replace

import pytest

from groundmill.evaluation.benchmarks.held_out import load_held_out
from groundmill.release import shards
from groundmill.release.audit import audit_release
from groundmill.release.manifest import read_manifest
from groundmill.simulator.truth import DEMO_DATASET
from tests.support.episodes import EPISODE_FAMILIES
from tests.support.releases import build, tampered
from tests.support.workspaces import WorkspaceDriver


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    simulated = {"name": "sim", "path": str(DEMO_DATASET), "format": "simulator"}
    mill = WorkspaceDriver(tmp_path_factory.mktemp("over-time"), datasets=[simulated])
    mill.annotate_in_process()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shards, "SCENES_PER_SHARD", 2)
        patch.setattr(shards, "SCENES_PER_PIECE", 1)
        return build(mill, families=EPISODE_FAMILIES, validation_episodes={"sim": ["1"]})


def test_every_family_is_published_and_each_image_is_stored_once_beside_its_samples(published):
    assert set(read_manifest(published).counts.by_family) == set(EPISODE_FAMILIES)
    parts = [shards.read_shard(published, number) for number in shards.shard_numbers(published)]
    assert len(parts) == 2  # an episode is never cut
    for part in parts:
        shown = {frame_id for turn in part.samples for frame_id in turn.frame_ids}
        assert sorted(each.frame_id for each in part.images) == sorted(shown)


def test_no_conversation_has_two_questions_on_how_far_the_task_has_got(published):
    counts = read_manifest(published).counts
    assert counts.answers == counts.samples


def test_the_audit_catches_frames_that_are_shown_in_the_other_order(published, tmp_path):
    def swap(shard):
        at, turn = next((at, turn) for at, turn in enumerate(shard.samples) if turn.family == "order")
        shard.samples[at] = replace(turn, frame_ids=turn.frame_ids[::-1])

    assert "is wrong: the evidence gives" in audit_release(tampered(published, tmp_path, swap)).model_dump_json()


def test_a_held_out_question_shows_its_frames_in_order_and_its_answer_scores(published):
    parts = [shards.read_shard(published, number) for number in shards.shard_numbers(published)]
    turns = {f"{each.sample_id}-{each.turn}": each for part in parts for each in part.samples}
    images = {each.frame_id: each.image for part in parts for each in part.images}
    benchmark = load_held_out(published, None)
    assert {"tracking", "movement", "order"} <= {turns[each.question_id].family for each in benchmark.questions}
    for question in benchmark.questions:
        turn = turns[question.question_id]
        assert [each.images() for each in question.media] == [[images[each]] for each in turn.frame_ids]
        assert [benchmark.score(question, reply).metrics["score"] for reply in (turn.answer, "[[3, 3]]")] == [1, 0]
