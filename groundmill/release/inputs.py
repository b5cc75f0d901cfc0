"""The manifest's account of the datasets that a release holds."""

from collections import Counter, defaultdict

from groundmill.hashing import digest
from groundmill.release.manifest import Input
from groundmill.release.shards import Shard


class InputTally:
    def __init__(self) -> None:
        self._fingerprints: dict[str, dict[str, str]] = defaultdict(dict)
        self._licences: dict[str, Counter[str]] = defaultdict(Counter)
        self._origins: dict[str, set[str]] = defaultdict(set)

    def add(self, shard: Shard) -> None:
        shown = {each.frame_id for each in shard.images}
        for scene in shard.scenes:
            self._fingerprints[scene.dataset][scene.episode] = scene.fingerprint
            images = sum(frame.frame_id in shown for frame in scene.frames)
            self._licences[scene.dataset][" AND ".join(scene.licences) or "not stated"] += images
            self._origins[scene.dataset] |= {each.origin for each in scene.objects if each.kept}
            self._origins[scene.dataset] |= {"dataset"} if scene.conversations or scene.expressions else set()

    def inputs(self) -> list[Input]:
        return [
            Input(
                dataset=dataset,
                episodes=len(fingerprints),
                fingerprint=digest(fingerprints),
                images_by_licence=dict(sorted(self._licences[dataset].items())),
                label_origins=sorted(self._origins[dataset]),
            )
            for dataset, fingerprints in sorted(self._fingerprints.items())
        ]
