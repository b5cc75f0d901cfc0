"""Releases from the real labelled sets and the simulator's truth."""

import shutil
from dataclasses import replace

import pytest
from PIL import Image, ImageOps

from groundmill.qa_templates.registry import FAMILIES
from groundmill.release.audit import audit_release
from groundmill.release.manifest import read_manifest
from groundmill.release.shards import read_shard
from groundmill.simulator.truth import DEMO_DATASET
from tests.support.coco_sets import write_cups
from tests.support.releases import build, tampered
from tests.support.workspaces import WorkspaceDriver

pytestmark = pytest.mark.slow


def families_of(mill):
    mill.annotate_in_process()
    return set(read_manifest(build(mill)).counts.by_family)


def test_coco_alone_gives_at_least_ten_families(shared_data, tmp_path):
    coco = {"name": "coco", "path": str(shared_data / "labelled/coco-val")}
    assert len(families_of(WorkspaceDriver(tmp_path, datasets=[coco]))) >= 10


def test_the_other_sets_give_the_families_that_coco_cannot(shared_data, tmp_path):
    sets = ("pascal-part", "ycb-video", "refcocos", "llava-format", "robot-frames")
    listed = [{"name": name, "path": str(shared_data / "labelled" / name), "max_episodes": 3} for name in sets]
    assert families_of(WorkspaceDriver(tmp_path, datasets=listed)) >= {
        "part",
        "placement_3d",
        "expression",
        "vqa",
        "task_role",
    }


def test_the_simulator_gives_the_families_of_motion(tmp_path):
    mill = WorkspaceDriver(
        tmp_path, datasets=[{"name": "sim", "path": str(DEMO_DATASET), "format": "simulator", "max_episodes": 1}]
    )
    mill.annotate_in_process()
    wanted = {"task_role", "destination", "contact", "trajectory", "cross_view"}
    assert set(read_manifest(build(mill, families=sorted(wanted))).counts.by_family) == wanted <= set(FAMILIES)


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
