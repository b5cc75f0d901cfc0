"""How often the witness finds the moved object, against the boxes that a COCO file marks with `role: target`.

python benchmarks/moved_object.py WORKSPACE ../shared/data/labelled/robot-frames/instances.json

The workspace must be annotated at least as far as `segment`. The witness runs afresh, and nothing is written.
"""

import argparse
import json
import time
from collections import Counter
from pathlib import Path

from groundmill.annotators.decide.stage import Decide, decide
from groundmill.annotators.motion.stage import Motion, find_motion
from groundmill.lake.commits import Lake
from groundmill.lake.labels import StageCache
from groundmill.records.geometry import Box, iou
from groundmill.records.labels import EpisodeLabels
from groundmill.settings.workspace import Workspace
from groundmill.sources import open_source
from groundmill.sources.recordings.source import RecordingSource

RIGHT_IOU = 0.5


def targets_in(path: Path) -> dict[tuple[str, str, int], Box]:
    """By the dataset's folder, the recording's file and the frame."""
    coco = json.loads(path.read_text())
    images = {each["id"]: (each["dataset"], each["recording"], each["frame_index"]) for each in coco["images"]}
    marked = (each for each in coco["annotations"] if each.get("role") == "target")
    return {images[each["image_id"]]: (x, y, x + w, y + h) for each in marked for x, y, w, h in [each["bbox"]]}


def judge(labels: EpisodeLabels, frame_id: str, target: Box) -> tuple[str, str]:
    """Found, wrong or none, and what was said."""
    objects = {each.object_id: each for each in labels.objects if each.frame_id == frame_id}
    moved = [objects[each.object_id] for each in labels.movements if each.object_id in objects]
    if not moved:
        return "none", ", ".join(each.reason or "seen in another frame" for each in labels.movements)
    overlap = min(iou(each.box, target) for each in moved)
    named = [f"{row.role}: {objects[row.object_id].label}" for row in labels.roles if row.object_id in objects]
    return "found" if overlap >= RIGHT_IOU else "wrong", f"IoU {overlap:.2f}; {', '.join(named) or 'no role stated'}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workspace", type=Path)
    parser.add_argument("truth", type=Path)
    arguments = parser.parse_args()
    workspace, targets = Workspace.open(arguments.workspace), targets_in(arguments.truth)
    lake, sources = Lake.of(workspace), {each.name: open_source(each) for each in workspace.datasets}
    tables = [table for table in Decide.reads if table not in Motion.writes]
    plan, tally = [each for each in lake.plan() if each.dataset in sources], Counter[str]()
    for labels in StageCache(lake, plan).read(plan, tables, images=True):
        source = sources[labels.dataset]
        if not (labels.gripper_events and labels.segments and isinstance(source, RecordingSource)):
            continue
        first = labels.frames[0]
        if not (target := targets.get((Path(source.location).name, first.source_path, first.frame_index))):
            continue
        started_s = time.process_time()
        find_motion(source, labels)
        spent_s = time.process_time() - started_s
        decide(labels, workspace.settings.decide_for(labels.dataset))
        outcome, detail = judge(labels, first.frame_id, target)
        tally[outcome] += 1
        print(f"{outcome:6} {labels.dataset} {labels.episode}  {spent_s:.1f} CPU s  {detail}")
    print(", ".join(f"{tally[outcome]} {outcome}" for outcome in ("found", "wrong", "none")))


if __name__ == "__main__":
    main()
