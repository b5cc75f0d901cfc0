"""All that can be checked within one shard. Shards are independent, and any core can take one."""

from dataclasses import dataclass, field

import pyarrow as pa

from groundmill import names
from groundmill.errors import GroundmillError
from groundmill.names import affordances
from groundmill.release.audit.findings import Audit
from groundmill.release.audit.images import ImageCheck, Sighting
from groundmill.release.audit.mix import ShardMix
from groundmill.release.audit.turns import check_turns
from groundmill.release.exclusion import Benchmarks
from groundmill.release.manifest import Manifest
from groundmill.release.recipe import Recipe
from groundmill.release.select.validation_images import HeldOutImages
from groundmill.release.shards import shard_from

UNREADABLE = (OSError, ValueError, LookupError, pa.ArrowException, GroundmillError)


@dataclass
class Checked:
    number: int
    audit: Audit
    mix: ShardMix | None = None  # None where the shard cannot be read
    sightings: list[Sighting] = field(default_factory=list)


def record_unreadable(audit: Audit, number: int, error: Exception) -> None:
    audit.record("files", f"shard {number}", f"it cannot be read ({str(error).splitlines()[0]})")


@dataclass(frozen=True)
class ShardCheck:
    manifest: Manifest
    recipe: Recipe
    benchmarks: Benchmarks
    held_out: HeldOutImages

    def __call__(self, numbered_files: tuple[int, dict[str, bytes]]) -> Checked:
        (number, files), manifest = numbered_files, self.manifest
        audit = Audit(release=manifest.name, version=manifest.version)
        try:
            shard = shard_from(files)
            with names.using(manifest.lexicon), affordances.using(manifest.affordances):
                sightings = list(ImageCheck(manifest, self.recipe, self.benchmarks, self.held_out, audit).check(shard))
                check_turns(shard, manifest, self.recipe, audit)
                return Checked(number, audit, ShardMix.of(shard, self.recipe), sightings)
        except UNREADABLE as error:  # the file, or a mask in it
            record_unreadable(audit, number, error)
            return Checked(number, audit)
