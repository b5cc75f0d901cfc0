"""Which episodes and scenes a release may draw on at all."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from groundmill.imaging.frame_encoding import shared_image
from groundmill.imaging.perceptual_hashes import perceptual_hash
from groundmill.lake.labels import StageCache
from groundmill.lake.tables import PlannedEpisode
from groundmill.records.labels import Scene
from groundmill.release.exclusion.matching import Benchmarks
from groundmill.release.recipe import Recipe, split_of
from groundmill.release.select.duplicates import HeldOutImage, HeldOutImages
from groundmill.settings.schema import DatasetSettings, Settings
from groundmill.util.hashing import sha256_bytes


class Admission:
    def __init__(
        self,
        results: StageCache,
        plan: Sequence[PlannedEpisode],
        recipe: Recipe,
        settings: Settings,
        benchmarks: Benchmarks,
        scored_on: Iterable[HeldOutImage] = (),
    ) -> None:
        """`plan` is the whole workspace's: a held-out episode's copies stay out, whatever the recipe's datasets.

        `scored_on` is another release's validation split, which must not be trained on either.
        """
        self._recipe, self._benchmarks = recipe, benchmarks
        self._datasets = {dataset.name: dataset for dataset in settings.datasets}
        held_out = [planned for planned in plan if self._is_held_out(planned) and results.is_finished(planned)]
        self._held_out_content = {planned.fingerprint for planned in held_out}
        images = list(scored_on)
        for labels in results.read(sorted(held_out, key=results.stored_at), ["frames"], images=True):
            for frame in labels.frames:
                self._held_out_content.add(sha256_bytes(frame.image))
                images.append(HeldOutImage.of(labels.dataset, labels.episode, frame.frame_index, frame.image))
        self._held_out_images = HeldOutImages(images)

    def with_provenance(self, planned: PlannedEpisode, scenes: Sequence[Scene]) -> list[Scene]:
        """The other methods take these."""
        dataset = self._datasets[planned.dataset]
        domain = dataset.domain or _domain_of(scenes, planned, dataset)
        return [
            replace(
                scene,
                task=planned.instruction or "",
                fingerprint=planned.fingerprint or "",
                phashes=tuple(perceptual_hash(shared_image(frame.image)) for frame in scene.frames),
                domain=domain,
                licences=tuple(sorted(filter(None, {dataset.licence, *(frame.licence for frame in scene.frames)}))),
            )
            for scene in scenes
        ]

    def benchmark_of(self, planned: PlannedEpisode, scenes: Sequence[Scene]) -> str | None:
        by_id = self._benchmarks.match_episode(planned.location, planned.episode, planned.fingerprint)
        return by_id or self._benchmarks.match_scenes(scenes)

    def why_left_out(self, planned: PlannedEpisode, scenes: Sequence[Scene]) -> str | None:
        """Of an episode that is no benchmark's."""
        if self._recipe.domains and any(scene.domain not in self._recipe.domains for scene in scenes):
            return "other_domain"
        if not all(self._recipe.allows(scene.licences) for scene in scenes):
            return "licence"
        if self._is_held_out(planned):
            return None
        content = {planned.fingerprint, *(sha256_bytes(frame.image) for scene in scenes for frame in scene.frames)}
        is_copy = content & self._held_out_content or self._held_out_images.has_original_of(scenes)
        return "copy_of_held_out" if is_copy else None

    def why_scene_left_out(self, planned: PlannedEpisode, scene: Scene) -> str | None:
        """Of an admitted episode. Where a scene is reset exactly, one shared image must not cost every episode."""
        return "copy_of_held_out" if not self._is_held_out(planned) and self._held_out_images.shown_in(scene) else None

    def _is_held_out(self, planned: PlannedEpisode) -> bool:
        return split_of(planned.dataset, planned.episode, planned.instruction or "", self._recipe) == "validation"


def _domain_of(scenes: Sequence[Scene], planned: PlannedEpisode, dataset: DatasetSettings) -> str:
    if planned.instruction or (planned.is_recording and not dataset.ignore_labels):
        return "robot"
    if any(each.kind == "hand" and each.kept for scene in scenes for each in scene.objects):
        return "egocentric"
    return "3d" if any(frame.depth_png_mm for scene in scenes for frame in scene.frames) else "general"
