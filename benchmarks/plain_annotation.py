"""The plain script that annotation.py compares with: the `cpu` profile's models on each keyframe in turn.

python benchmarks/plain_annotation.py OUT.pkl   (in a workspace)

It is one process, with no Ray, Prefect, lake, tracking or motion stage. So that nothing slows it, it borrows
groundmill's own backends: cached text embeddings, one SAM embedding a frame, boxes and crops in batches, and the
verifier only where its verdict could matter. `decide` then judges both sides' raw scores by the same rules.
"""

import pickle
import sys
from pathlib import Path
from types import SimpleNamespace

from groundmill.annotators.keyframes.stage import extract_frames
from groundmill.annotators.pipeline import MODEL_STAGES
from groundmill.annotators.stage import StageContext
from groundmill.records.labels import EpisodeLabels
from groundmill.settings.workspace import Workspace
from groundmill.sources import open_source


def annotate(workspace: Workspace) -> list[EpisodeLabels]:
    sources = {dataset.name: open_source(dataset) for dataset in workspace.datasets}
    stages = {stage.name: stage.create(StageContext(workspace, sources)) for stage in MODEL_STAGES}
    for stage in stages.values():
        stage.load()
    stages["detect"].keyframe_stride = 1
    stages["segment"].backend = SimpleNamespace(segment=stages["segment"].backend.segment)  # no longer a `Tracker`
    episodes = []
    for name, source in sources.items():
        for episode in source.episodes():
            episodes.append(labels := EpisodeLabels(name, episode, pending_keys={"detect": episode}))
            extract_frames(source, labels, workspace.settings.keyframes)
            for stage in stages.values():
                stage.annotate(labels)
    return episodes


if __name__ == "__main__":
    Path(sys.argv[1]).write_bytes(pickle.dumps(annotate(Workspace.open())))
