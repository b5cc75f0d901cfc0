"""Releases from the real labelled sets and the simulator's truth."""

import json
import shutil
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

from groundmill.qa_templates.registry import FAMILIES
from groundmill.records.geometry import from_answer_scale
from groundmill.release.audit import audit_release
from groundmill.release.manifest import read_manifest
from groundmill.release.shards import read_shard
from groundmill.simulator.truth import DEMO_DATASET, load_truth
from tests.support.coco_sets import write_cups
from tests.support.releases import build, tampered
from tests.support.workspaces import WorkspaceDriver


def released(folder, datasets, **recipe):
    mill = WorkspaceDriver(folder, datasets=datasets)
    mill.annotate_in_process()
    build(mill, **recipe)
    return mill


def families_by_dataset(mill):
    return {name: set(found) for name, found in mill.sql("SELECT dataset, list(family) FROM qa GROUP BY 1")}


def answers_of(mill, template, field):
    """Each with its image's file name, and that field of its query, which nothing narrows down."""
    rows = mill.sql(
        f"SELECT source_path, query ->> '{field}', answer FROM qa JOIN frames ON frame_id = frame_ids[-1] "
        f"WHERE template = '{template}' AND NOT list_has_any(json_keys(query), ['attribute', 'relation'])"
    )
    assert rows, template
    return [(Path(path).name, asked, answer) for path, asked, answer in rows]


@pytest.mark.slow
def test_coco_alone_gives_eleven_families_whose_answers_are_in_its_file(shared_data, tmp_path):
    root = shared_data / "labelled/coco-val"
    mill = released(tmp_path, [{"name": "coco", "path": str(root)}])
    assert families_by_dataset(mill)["coco"] == {
        *("attribute", "attribute_existence", "category", "count", "every_instance", "existence"),
        *("free_space", "function", "position", "relation", "spatial_yes_no"),
    }

    coco, boxes = json.loads((root / "instances.json").read_text()), defaultdict(list)
    images, names = ({each["id"]: each for each in coco[part]} for part in ("images", "categories"))
    for each in coco["annotations"]:
        image, (x, y, width, height) = images[each["image_id"]], each["bbox"]
        box = np.divide([x, y, x + width, y + height], [image["width"], image["height"]] * 2) * 1000
        boxes[image["file_name"], names[each["category_id"]]["name"]].append(box)
    for image, name, answer in answers_of(mill, "count.number", "name"):
        assert int(answer) == len(boxes[image, name]), (image, name)
    for image, name, answer in answers_of(mill, "existence.yes_no", "name"):
        assert (answer == "yes") == bool(boxes[image, name]), (image, name)
    for image, name, answer in answers_of(mill, "category.box", "name"):
        assert boxes[image, name] == [pytest.approx(json.loads(answer), abs=1)], (image, name)


def test_the_other_sets_give_the_families_that_coco_cannot(shared_data, tmp_path):
    sets, root = ("pascal-part", "ycb-video", "refcocos", "llava-format", "robot-frames"), shared_data / "labelled"
    mill = released(tmp_path, [{"name": name, "path": str(root / name), "max_episodes": 3} for name in sets])
    found = families_by_dataset(mill)
    assert found.pop("ycb-video") >= {"attribute", "category", "count", "depth", "free_space", "placement_3d"}
    assert found == {
        "pascal-part": {"part"},
        "refcocos": {"expression"},
        "llava-format": {"vqa"},
        "robot-frames": {"attribute", "category", "task_role"},
    }
    references = json.loads((root / "refcocos/refs.json").read_text())
    published = {(each["file_name"], each["normal_caption"]): each["normalized_solution"] for each in references}
    for image, expression, answer in answers_of(mill, "expression.box", "expression"):
        assert json.loads(answer) == pytest.approx(published[image, expression], abs=1)


def test_the_simulator_gives_the_families_of_motion_and_they_point_at_its_objects(tmp_path):
    wanted = {"task_role", "destination", "contact", "trajectory", "cross_view"}
    simulated = {"name": "sim", "path": str(DEMO_DATASET), "format": "simulator", "max_episodes": 1}
    mill = released(tmp_path, [simulated], families=sorted(wanted))
    assert families_by_dataset(mill)["sim"] == wanted <= set(FAMILIES)

    truth = load_truth()[0]
    instance_ids = {camera: truth.read_masks(camera) for camera in truth.cameras}
    pointed = mill.sql(
        "SELECT camera, frame_index, coalesce(query ->> 'role', family), answer FROM qa "
        "JOIN frames ON frame_id = frame_ids[-1] WHERE template IN ('task_role.point', 'destination.point')"
    )
    hits = set()
    for camera, frame_index, role, answer in pointed:
        x, y = from_answer_scale(json.loads(answer)[0], (640, 480))
        hits.add((role, truth.instances[instance_ids[camera][frame_index, int(y), int(x)]].name))
    assert hits == {("moved", "banana"), ("receiver", "plate"), ("destination", "plate")}


def test_planted_copies_of_a_benchmark_are_excluded_and_nothing_else(shared_data, tmp_path):
    originals = sorted((shared_data / "benchmarks/roboafford/images").glob("*.jpg"))
    benchmark = tmp_path / "roboafford"
    benchmark.mkdir()
    changes = (lambda image: image, ImageOps.mirror, lambda image: image.resize((400, 300)))
    images = {}
    for number, path in enumerate(originals[:6]):
        shutil.copy(path, benchmark)
        images[f"copy{number}.jpg"] = changes[number % 3](Image.open(path))
    # Other images from the same rooms, under the benchmark's own file names.
    others = {path.name: Image.open(other) for path, other in zip(originals[:6], originals[6:], strict=False)}
    mill = WorkspaceDriver(tmp_path / "workspace", write_cups(tmp_path / "source", images | others))
    mill.run("add", benchmark, "--exclude")
    mill.annotate_in_process()
    folder = build(mill, validation_share=0)
    assert {scene.episode for scene in read_shard(folder, 0).scenes} == {name[:-4] for name in others}
    assert [(each.name, each.episodes_excluded) for each in read_manifest(folder).benchmarks] == [("roboafford", 6)]
    assert "Where2Place" in (folder / "README.md").read_text()
    assert "copy0" not in (folder / "report.html").read_text()

    def leak(shard):
        shard.images[0] = replace(shard.images[0], image=(tmp_path / "source/images/copy1.jpg").read_bytes())

    assert audit_release(tampered(folder, tmp_path, leak)).faults_by_check == {"leaks": 1}


def test_a_copy_of_a_held_out_image_does_not_train_and_licences_filter(tmp_path):
    shared, own = Image.effect_mandelbrot((160, 120), (-2, -1, 1, 1), 50), Image.linear_gradient("L")
    listed = [
        {"name": "held", "path": str(write_cups(tmp_path / "held", {"a.jpg": shared})), "licence": "MIT"},
        {"name": "other", "path": str(write_cups(tmp_path / "other", {"b.jpg": shared, "c.jpg": own}))},
    ]
    mill = WorkspaceDriver(tmp_path / "workspace", datasets=listed)
    mill.annotate_in_process()
    shard = read_shard(build(mill, validation_datasets=["held"], validation_share=0), 0)
    assert [(scene.episode, scene.licences) for scene in shard.scenes] == [("a", ("MIT",)), ("c", ())]
    manifest = read_manifest(build(mill, licences=["mit"]))
    assert [(each.dataset, each.images_by_licence) for each in manifest.inputs] == [("held", {"MIT": 1})]
    assert [(drop.reason, drop.count) for drop in manifest.funnel.scenes.drops] == [("licence", 2)]
