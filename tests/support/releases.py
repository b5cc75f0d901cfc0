"""Building a workspace's release in process, and damaging one as a bug in the generator would."""

import shutil
from contextlib import contextmanager

import pytest

from groundmill.lake.arrow import to_table
from groundmill.lake.commits import Lake
from groundmill.release.build import build_release
from groundmill.release.manifest import read_manifest
from groundmill.release.recipe import Recipe
from groundmill.release.shards import RECORDS, ShardTables, read_shard
from groundmill.settings.workspace import Workspace
from groundmill.util.hashing import sha256_file


def build(mill, name="r", **recipe):
    workspace = Workspace.open(mill.folder)
    lake = Lake.of(workspace)
    return build_release(lake, lake.plan(), name, Recipe(**recipe), workspace)


@contextmanager
def guessable_allowed():
    """For a test that wants every count or point of a fixed layout. Two-sided families would fail their audit."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("groundmill.release.generate.batch.repeats_among", lambda *_: set())
        patch.setattr("groundmill.release.select.questions.Selection._balance", lambda self: None)
        patch.setattr("groundmill.release.audit.mix.MixCheck._check_spread", lambda self: None)
        patch.setattr("groundmill.release.blind.MAX_SHARE_BEYOND_CHANCE", 1)
        yield


def write_shard(folder, number, shard):
    ShardTables(*(to_table(getattr(shard, kind), record) for kind, record in RECORDS.items())).write(folder, number)


def tampered(published, tmp_path, tamper, **manifest_fields):
    """A copy with its first shard changed, under fresh checksums and a fresh version."""
    folder = shutil.copytree(published, tmp_path / "copy")
    shard, manifest = read_shard(folder, 0), read_manifest(folder).model_copy(update=manifest_fields)
    tamper(shard)
    write_shard(folder, 0, shard)
    manifest.checksums = {name: sha256_file(folder / name) for name in manifest.checksums}
    manifest.version = manifest.content_version()
    manifest.write(folder)
    return folder
