"""That each image is the one annotated, and that it may be in the release at all."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from groundmill.imaging.frame_encoding import shared_image
from groundmill.imaging.perceptual_hashes import as_array, distances, perceptual_hash
from groundmill.records.labels import Frame, Scene
from groundmill.release.audit.findings import Audit
from groundmill.release.exclusion.matching import Benchmarks
from groundmill.release.manifest import Manifest
from groundmill.release.recipe import Recipe
from groundmill.release.select.duplicates import HeldOutImages, Likeness, NearIdenticalCap
from groundmill.release.shards import Shard
from groundmill.util.hashing import frame_id_of, sha256_bytes

# Another JPEG decoder may flip a few bits of a hash.
MAX_REHASH_DISTANCE = 4


@dataclass(frozen=True, slots=True)
class SceneFingerprint:
    """What a scene must be compared with all the others by."""

    where: str
    split: str
    contents: tuple[str, ...]  # hashes of its episode and its images
    likeness: Likeness


class RepeatCheck:
    def __init__(self, recipe: Recipe, audit: Audit) -> None:
        self._audit, self._cap = audit, NearIdenticalCap(recipe.caps.near_identical_scenes)
        self._split_of_content: dict[str, str] = {}

    def add(self, scene: SceneFingerprint) -> None:
        if any(self._split_of_content.setdefault(each, scene.split) != scene.split for each in scene.contents):
            self._audit.record("split", scene.where, "it, or one of its images, is in both splits")
        elif not self._cap.admit(scene.likeness):
            self._audit.record("caps", scene.where, "too many scenes are nearly identical to it")


@dataclass(frozen=True)
class ImageCheck:
    manifest: Manifest
    recipe: Recipe
    benchmarks: Benchmarks
    held_out: HeldOutImages

    def check_images(self, shard: Shard, audit: Audit) -> Iterator[SceneFingerprint]:
        """Yields each scene that passes by itself."""
        images = {each.frame_id: each.image for each in shard.images}
        shown = {frame_id for turn in shard.samples for frame_id in turn.frame_ids}
        for frame_id in sorted(images.keys() - shown):
            audit.record("images", f"frame {frame_id}", "no sample shows it")
        for scene in shard.scenes:
            frames = [replace(f, image=images.get(f.frame_id, b"")) for f in scene.frames if f.frame_id in shown]
            split = self.manifest.split_of(scene, self.recipe)
            for frame in frames:
                if fault := self._frame_fault(frame, scene, split):
                    audit.record(fault[0], f"frame {frame.frame_id}", fault[1])
            if self.manifest.is_first_format:  # it has no provenance
                continue
            where = f"{scene.dataset} episode {scene.episode}"
            if fault := self._scene_fault(scene):
                audit.record(fault[0], where, fault[1])
            else:
                contents = (scene.fingerprint, *(sha256_bytes(frame.image)[:24] for frame in frames))
                yield SceneFingerprint(where, split, contents, Likeness.of(scene))

    def _frame_fault(self, frame: Frame, scene: Scene, split: str) -> tuple[str, str] | None:
        try:
            image = shared_image(frame.image)
        except OSError:
            return "images", "its image is missing or cannot be decoded"
        phash = perceptual_hash(image)
        if benchmark := self.benchmarks.match_frame(frame, phash):
            return "leaks", f"it is in the benchmark {benchmark}"
        if frame.frame_id != frame_id_of(scene.dataset, scene.episode, frame.camera, frame.frame_index, frame.image):
            return "images", "its image is not the one that was annotated"
        if image.size != frame.size:
            return "images", "its image is not the size that its labels assume"
        if scene.phashes and distances(phash, as_array(b"".join(scene.phashes))).min() > MAX_REHASH_DISTANCE:
            return "images", "its scene records another perceptual hash"
        if split == "train" and self.held_out.same_as(frame, phash):
            return "split", "a copy of its image is in the validation split"
        return None

    def _scene_fault(self, scene: Scene) -> tuple[str, str] | None:
        recipe = self.recipe
        if not scene.frames or len(scene.phashes) != len(scene.frames):
            return "evidence", "a frame has no perceptual hash"
        by_content = self.benchmarks.match_episode("", scene.episode, scene.fingerprint)
        if benchmark := by_content or self.benchmarks.match_scenes([scene]):
            return "leaks", f"it is in the benchmark {benchmark}"
        if not (recipe.takes(scene.dataset) and scene.domain in (recipe.domains or [scene.domain])):
            return "recipe", "the recipe leaves out its dataset or its domain"
        if not recipe.allows(scene.licences):
            return "recipe", f"the recipe does not allow its licence ({', '.join(scene.licences) or 'not stated'})"
        return None
