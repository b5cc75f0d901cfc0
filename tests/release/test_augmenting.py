"""Cropped and mirrored copies, against the truth of seeded scenes that is cropped and mirrored apart from them."""

import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from groundmill.records.labels import Augmentation, Role
from groundmill.records.turns import Turn
from groundmill.release.audit import audit_release
from groundmill.release.generate.augmenting import augmented, augmented_copies
from groundmill.release.generate.questions import questions_about
from groundmill.release.recipe import Augment, Recipe
from groundmill.release.shards import read_shard
from groundmill.scoring.scene_features import with_measurements
from groundmill.training.data.samples import frames_in_split
from tests.support.brute_force import fault_in
from tests.support.builders import frame, scene, thing
from tests.support.coco_sets import write_scattered
from tests.support.random_scenes import NAME_COUNTS, World, box_of, collage, turns_about
from tests.support.releases import build
from tests.support.workspaces import WorkspaceDriver

WHOLE = (0, 0, 400, 200)


def truth_of_copy(picture, copy):
    (x1, y1, x2, y2), step = copy.augmentation.window_px, -1 if copy.augmentation.is_mirrored else 1

    def cut(pixels):
        return None if pixels is None else pixels[y1:y2, x1:x2][:, ::step]

    def moved(points):
        return tuple((x2 - x if step < 0 else x - x1, y - y1) for x, y in points)

    things = {each: replace(each, pixels=cut(each.pixels), outline=cut(each.outline)) for each in picture.things}
    for before, each in things.items():
        each.part_of, each.lies_in = things.get(before.part_of), things.get(before.lies_in)
        if step < 0 and each.kind == "hand":
            each.name = {"left hand": "right hand", "right hand": "left hand"}.get(each.name, each.name)
        labelled = np.zeros_like(before.pixels)
        labelled[before.box[1] : before.box[3], before.box[0] : before.box[2]] = True
        is_amodal = before.box != box_of(before.pixels)
        drawn = cut(labelled) if before.fate == "box_only" else each.outline if is_amodal else each.pixels
        each.box = box_of(drawn) if drawn.any() else None
    return replace(
        picture,
        size=copy.frames[0].size,
        things=[each for each in things.values() if each.pixels.any()],
        table=cut(picture.table),
        moved=things.get(picture.moved),
        receiver=things.get(picture.receiver),
        rest=cut(picture.rest),
        touches=[(things[hand], things[held], cut(at)) for hand, held, at in picture.touches],
        paths={key: moved(points) for key, points in picture.paths.items()},
        carried=moved(picture.carried),
    )


def test_answers_about_copies_are_true_of_their_images():
    families = Counter()
    for seed in range(30):
        world = collage(seed)
        source = replace(world.scene, phashes=(b"",) * len(world.scene.frames))
        for copy in augmented_copies(source, source.frames, Augment(copies=2), seed):
            picture = truth_of_copy(world.pictures[copy.augmentation.source_frame_id], copy)
            copied = World(copy, {copy.frames[0].frame_id: picture})
            for turn in turns_about(copied, seed):
                assert fault_in(turn, copied) is None, (seed, copy.augmentation, turn)
                families[turn.family] += 1
    assert families.keys() >= {"attribute", "position", "relation", "count", "part", "contact", "task_role"}


def answers(source, window=WHOLE, *, is_mirrored=False):
    """By template and query."""
    copy = augmented(source, Augmentation("f", b"", window, is_mirrored))
    rows = questions_about(with_measurements(copy), Recipe(), NAME_COUNTS)
    return [(json.loads(each.query), each) for each in rows if isinstance(each, Turn)]


def test_left_and_right_swap():
    first, second = thing("cup", (20, 60, 80, 120)), thing("cup", (300, 60, 360, 120))
    chosen = {
        (query["position"]["side"], turn.object_ids[0])
        for query, turn in answers(scene(first, second), is_mirrored=True)
        if query.get("position", {}).get("rank") == 1
    }
    assert chosen and chosen <= {("left", second.object_id), ("right", first.object_id)}


@pytest.mark.parametrize(("right_edge", "counts"), [(400, {"2"}), (330, set()), (250, {"1"})])
def test_an_object_out_of_view_does_not_count_and_one_that_is_cut_off_stops_the_count(right_edge, counts):
    cups = scene(thing("cup", (20, 60, 80, 120)), thing("cup", (300, 60, 360, 120)))
    found = answers(cups, (0, 0, right_edge, 200))
    assert {turn.answer for query, turn in found if (query["ask"], query.get("name")) == ("count", "cup")} == counts


@pytest.mark.parametrize(("complete", "state"), [(["cup", "fork"], ["absent"]), (["cup"], [])])
def test_a_name_becomes_absent_only_if_all_its_instances_were_known(complete, state):
    source = scene(thing("cup", (20, 60, 80, 120)), thing("fork", (300, 60, 360, 120)), complete=complete)
    copy = augmented(source, Augmentation("f", b"", (0, 0, 250, 200), is_mirrored=False))
    assert [row.state for row in copy.coverage if "fork" in row.names] == state


@pytest.mark.parametrize(
    ("instruction", "window", "is_mirrored", "stays"),
    [
        ("put the cup on the plate", WHOLE, True, True),
        ("move the cup to the left", WHOLE, True, False),
        ("move the cup to the left", (0, 0, 250, 200), False, True),
        ("put the cup on the plate", (0, 0, 250, 200), False, False),
        ("pick it up", (150, 0, 400, 200), False, False),
    ],
)
def test_an_instruction_stays_only_where_it_still_fits(instruction, window, is_mirrored, stays):
    source = scene(cup := thing("cup", (20, 60, 80, 120)), thing("plate", (280, 40, 380, 140)))
    source = replace(source, frames=(frame(instruction=instruction),), roles=(Role("f", cup.object_id, "moved"),))
    copy = augmented(source, Augmentation("f", b"", window, is_mirrored))
    assert (copy.frames[0].instruction, len(copy.roles)) == ((instruction, 1) if stays else ("", 0))


def test_a_release_with_copies_passes_its_audit_and_keeps_them_in_their_split(tmp_path):
    mill = WorkspaceDriver(tmp_path / "workspace", datasets=[write_scattered(tmp_path / "scattered", 8)])
    mill.annotate_in_process()
    plain, folder = (
        build(mill, "a", validation_share=0.3),
        build(mill, "b", validation_share=0.3, augment={"copies": 3}),
    )
    assert audit_release(folder).passed
    shard = read_shard(folder, 0)
    assert len(shard.images) > 2 * len(read_shard(plain, 0).images)
    copies = {each.scene_id: each.augmentation for each in shard.scenes if each.augmentation}
    splits = {(turn.split, copies[turn.scene_id].source_frame_id) for turn in shard.samples if turn.scene_id in copies}
    assert {split for split, _ in splits} == {"train", "validation"}
    sides = {split: frames_in_split(folder, split) for split in ("train", "validation")}
    assert all(source in sides[split] for split, source in splits) and not sides["train"] & sides["validation"]
    assert sides["train"] | sides["validation"] <= {each for (each,) in mill.sql("SELECT frame_id FROM frames")}

    # What is wrong with one answer is likely to be wrong in every copy.
    turn = next(each for each in shard.samples if each.frame_ids[0] in sides["train"])
    mill.run("reject", turn.sample_id, "--why", "the box is loose")
    after = read_shard(build(mill, "b", validation_share=0.3, augment={"copies": 3}), 0)
    assert turn.frame_ids[0] in {each.source_frame_id for each in copies.values()}
    assert turn.frame_ids[0] not in {each.augmentation.source_frame_id for each in after.scenes if each.augmentation}
