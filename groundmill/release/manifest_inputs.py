"""The manifest's account of the datasets that a release holds."""

from collections import Counter, defaultdict

import numpy as np
import pyarrow.compute as pc

from groundmill.release.manifest import Input
from groundmill.release.shards import ShardTables
from groundmill.util.hashing import digest


class InputTally:
    def __init__(self) -> None:
        self._fingerprints: dict[str, dict[str, str]] = defaultdict(dict)
        self._licences: dict[str, Counter[str]] = defaultdict(Counter)
        self._origins: dict[str, set[str]] = defaultdict(set)

    def add(self, shard: ShardTables) -> None:
        scenes, images = shard.scenes, np.bincount(shard.images_by_scene()["scene"]).tolist()
        rows = scenes.select(["dataset", "episode", "fingerprint", "licences"]).to_pylist()
        for row, count in zip(rows, images, strict=True):
            self._fingerprints[row["dataset"]][row["episode"]] = row["fingerprint"]
            self._licences[row["dataset"]][" AND ".join(row["licences"]) or "not stated"] += count
        for dataset in scenes["dataset"].unique().to_pylist():
            own = scenes.filter(pc.field("dataset") == dataset)
            objects = pc.list_flatten(own["objects"]).combine_chunks()
            self._origins[dataset].update(objects.field("origin").filter(objects.field("kept")).unique().to_pylist())
            if any(len(pc.list_flatten(own[column])) for column in ("conversations", "expressions")):
                self._origins[dataset].add("dataset")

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
