"""Release folders written by hand, for the commands that only read one."""

import io
import tarfile
from dataclasses import replace
from pathlib import Path

from PIL import Image

from groundmill.lake.arrow import to_table
from groundmill.records.labels import Scene
from groundmill.records.turns import Turn
from groundmill.release.manifest import FORMAT_VERSION, Counts, Manifest, read_manifest
from groundmill.release.report.card import write_card
from groundmill.release.shards import Shard, StoredImage
from groundmill.util.hashing import sha256_file
from tests.support.builders import HEIGHT, WIDTH, frame
from tests.support.releases import write_shard


def stored_release(folder, format_version):
    with tarfile.open(Path(__file__).parents[1] / f"stored/format-{format_version}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return next(folder.glob("lake/releases/1.5m/*/manifest.json")).parent


def format_1_release(folder):
    return stored_release(folder, 1)


def picture(colour, encoding="PNG", size=(WIDTH, HEIGHT)):
    encoded = io.BytesIO()
    Image.new("RGB", size, colour).save(encoded, encoding)
    return encoded.getvalue()


def scene_of(scene_id, images, objects=(), **fields):
    frames = tuple(replace(frame(frame_id), image=image) for frame_id, image in images.items())
    return Scene(scene_id, "data", scene_id, frames, tuple(objects), (), **fields)


def turn(
    sample_id,
    scene_id,
    frame_ids,
    question,
    answer,
    number=0,
    split="train",
    query="{}",
    family="category",
    form="point",
):
    about = (sample_id, number, split, "data", scene_id, tuple(frame_ids))
    return Turn(*about, family, f"{family}.point", question, answer, form, (), query)


def write_release(folder, stored, shards, **fields):
    """`shards` are pairs of turns and scenes. What the manifest needs besides comes from the release at `stored`."""
    folder.mkdir(parents=True)
    counts = Counts()
    for number, (turns, scenes) in enumerate(shards):
        images = [StoredImage(each.frame_id, each.image) for scene in scenes for each in scene.frames]
        shown = {frame_id for each in turns for frame_id in each.frame_ids}
        bare = [replace(scene, frames=tuple(replace(each, image=b"") for each in scene.frames)) for scene in scenes]
        write_shard(folder, number, Shard(turns, bare, [each for each in images if each.frame_id in shown]))
        counts.add(to_table(turns, Turn))
    checksums = {path.name: sha256_file(path) for path in folder.glob("*.parquet")}
    own = {"format_version": FORMAT_VERSION, "name": "mine", "counts": counts, "checksums": checksums}
    manifest = Manifest(**(dict(read_manifest(stored)) | own | fields))
    manifest.version = manifest.content_version()
    manifest.write(folder)
    write_card(folder, manifest)
    return folder
