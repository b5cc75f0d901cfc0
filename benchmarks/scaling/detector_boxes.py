"""The recordings' keyframes as a COCO set, labelled as a pipeline would that took its detector at its word.

python detector_boxes.py WORKSPACE OUT

Each box has the detector's name and the segmenter's mask. Nothing is recognised, verified or decided.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

from groundmill.annotators.decide.confidence import detector_class
from groundmill.annotators.decide.evidence import evidence_in
from groundmill.annotators.decide.naming import kind_of
from groundmill.annotators.decide.stage import Decide
from groundmill.evaluation.benchmarks.robot.folder import find_robot_grounding, read_robot_manifest
from groundmill.lake.commits import Lake
from groundmill.lake.labels import StageCache
from groundmill.names import canonical
from groundmill.records.labels import EpisodeLabels
from groundmill.settings.workspace import Workspace


def training_episodes(workspace: Workspace) -> Iterator[EpisodeLabels]:
    lake = Lake.of(workspace)
    held_out = read_robot_manifest(find_robot_grounding(lake.folder, "robot-scenes")).episodes
    annotated = (each for each in lake.plan() if "detect" in each.stage_keys)
    plan = [each for each in annotated if each.episode not in held_out.get(each.dataset, ())]
    return StageCache(lake, plan).read(plan, Decide.reads, images=True)


def main(workspace: Path, out: Path) -> None:
    (out / "images").mkdir(parents=True, exist_ok=True)
    images, annotations, categories = {}, [], {}
    for labels in training_episodes(Workspace.open(workspace)):
        for track in evidence_in(labels):
            name = canonical(track.detection.name or "")
            if (
                track.detection.score < detector_class(track.detector).rival_floor
                or not name
                or kind_of(name) != "thing"
            ):
                continue
            for each in (each for each in track.sightings if each.segment.mask and each.segment.sighting != "hidden"):
                frame, mask, (x1, y1, x2, y2) = each.frame, each.segment.mask, each.segment.box
                file = {"file_name": f"{frame.frame_id}.jpg", "width": frame.width, "height": frame.height}
                (out / "images" / file["file_name"]).write_bytes(frame.image)
                annotations.append(
                    {
                        "id": len(annotations),
                        "image_id": images.setdefault(frame.frame_id, {"id": len(images)} | file)["id"],
                        "category_id": categories.setdefault(name, len(categories) + 1),
                        "bbox": [x1, y1, x2 - x1, y2 - y1],
                        "segmentation": {"size": mask.size, "counts": mask.counts},
                    }
                )
    content = {"info": {"complete": True}, "images": list(images.values()), "annotations": annotations}
    content["categories"] = [{"id": number, "name": name} for name, number in categories.items()]
    (out / "instances.json").write_text(json.dumps(content), encoding="utf-8")
    print(f"{len(annotations):,} boxes of {len(categories)} names, in {len(images)} frames")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
