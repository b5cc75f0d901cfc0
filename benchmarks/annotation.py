"""`groundmill measure` with the cpu profile, beside a plain script: fp32, one frame and one box at a time.

The script is groundmill's own backends with nothing remembered between calls, so that models, resolutions and prompts
are the same. Like transformers' mask-generation pipeline, it does embed a picture only once for its grid of points.
"""

import argparse
import json
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

from timing import run_groundmill

from groundmill.annotators import sam, stages
from groundmill.annotators.stage_specs import load_stage, stage_spec
from groundmill.cli.datasets import as_listed, dataset_from_options
from groundmill.evaluation.cases import LabelledSet
from groundmill.evaluation.scores import judge_answers, score_boxes
from groundmill.evaluation.summary import answer_rates
from groundmill.flows.measure import blind_workspace
from groundmill.lake.index import connect
from groundmill.lake.store import Lake
from groundmill.settings.profiles import ANNOTATOR_STAGES
from groundmill.settings.workspace import Workspace
from groundmill.vlm import features


class BoxByBox(sam.SamSegmenter):
    embedding_s = 0.0

    def segment(self, picture, boxes):
        results = []
        for box in boxes:
            self._sam._embeddings.clear()
            started_s = time.monotonic()
            self._sam.embed(picture)
            self.embedding_s += time.monotonic() - started_s
            results += super().segment(picture, [box])
        return results


def annotate_plainly(workspace: Workspace, cases: list) -> tuple[list, Counter[str]]:
    """Returns the cases with the script's own labels, and the seconds of each stage."""
    features.TILES_IN_MEMORY, seconds, functions = 0, Counter[str](), {}
    for stage in ANNOTATOR_STAGES:
        spec = stage_spec(workspace, stage, download=True)
        spec = replace(spec, settings=spec.settings.model_copy(update={"precision": "fp32", "batch_size": 1}))
        functions[stage] = load_stage(spec)
        if stage == "segment":
            segmenter = BoxByBox(spec.settings, spec.model)
    functions["segment"] = lambda labels, key: stages.segment(labels, segmenter)
    plain = [replace(case, labels=replace(case.labels, listed_names=listed_names(case))) for case in cases]
    for case in plain:
        for stage, function in functions.items():
            started_s = time.monotonic()
            function(case.labels, "plain")
            seconds[stage] += time.monotonic() - started_s
        print(f"plain: {case.name}, {len(case.labels.detections)} boxes, {seconds.total():.0f} s so far", flush=True)
    seconds.update({"segment": -segmenter.embedding_s, "embedding again": segmenter.embedding_s})
    return plain, seconds


def listed_names(case) -> tuple[str, ...]:
    return tuple(term.name for term in case.labels.vocabulary if term.source == "list")


def quality(cases: list, workspace: Workspace) -> str:
    boxes = score_boxes(cases, lambda case: workspace.settings.decide)["decide"]
    answers = answer_rates(judge_answers(cases, lambda case: workspace.settings.decide))
    return f"precision {boxes.precision}, recall {boxes.recall}, answers {answers.get('all')}"


def main(folder: Path, labelled_set: Path, every: int, precision: str) -> None:
    folder.mkdir(parents=True)
    settings = {"profile": "cpu", "stages": {stage: {"precision": precision} for stage in ANNOTATOR_STAGES}}
    (folder / "groundmill.yaml").write_text(json.dumps(settings), encoding="utf-8")
    taken = run_groundmill(folder, "measure", labelled_set)
    labelled = LabelledSet(as_listed(dataset_from_options(str(labelled_set), None, None)))
    lake = Lake.of(workspace := blind_workspace(Workspace.open(folder), labelled.blind))
    cases = labelled.cases(lake, lake.plan())
    with connect(lake) as database:
        by_episode = dict(database.execute("SELECT episode, sum(seconds) FROM stages GROUP BY ALL").fetchall())
        by_stage = database.execute("SELECT stage, round(avg(seconds), 1) FROM stages GROUP BY ALL").fetchall()
    print(f"groundmill, {len(cases)} frames: {taken}; a frame: {by_stage}; {quality(cases, workspace)}", flush=True)
    chosen = cases[::every]
    plain, seconds = annotate_plainly(workspace, chosen)
    # These frames' share of the whole command, with its starting, loading and scoring. The script's loading is free.
    ours_s = taken.seconds * sum(by_episode[case.labels.episode] for case in chosen) / sum(by_episode.values())
    print(f"groundmill, the same {len(chosen)}: {ours_s:.0f} s; {quality(chosen, workspace)}")
    print(f"plain: { ({stage: round(each) for stage, each in seconds.items()}) }; {quality(plain, workspace)}")
    print(f"{seconds.total() / ours_s:.1f} times the frames an hour")
    print(f"{(seconds.total() - seconds['embedding again']) / ours_s:.1f} times, had the script kept SAM's embedding")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a new one")
    parser.add_argument("labelled_set", type=Path, help="such as 20 robot frames with COCO labels")
    parser.add_argument("--every", type=int, default=1, help="give the plain script only every Nth frame")
    parser.add_argument("--precision", choices=("fp32", "bf16"), default="fp32", help="groundmill's")
    arguments = parser.parse_args()
    main(arguments.folder.absolute(), arguments.labelled_set.absolute(), arguments.every, arguments.precision)
