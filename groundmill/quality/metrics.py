"""Scoring some cases: their boxes after each stage, and the answers that a release of them would hold."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from pydantic import BaseModel

from groundmill.annotators.decide.evidence import evidence_in
from groundmill.annotators.decide.stage import decide
from groundmill.lake.scenes import scenes_of
from groundmill.qa_templates.base import NameCounts
from groundmill.quality.judge_answers import judge_turn
from groundmill.quality.judge_episode_answers import judge_episode_turn
from groundmill.quality.match_boxes import MATCH_IOU, Matching, after_each_stage, kept_in, match
from groundmill.quality.truth import Case, FrameTruth
from groundmill.records.geometry import iou
from groundmill.records.labels import EpisodeLabels, Scene
from groundmill.release.error_rates import Judged
from groundmill.release.generate.questions import candidates_about
from groundmill.release.generate.views import scene_pairs
from groundmill.release.recipe import Recipe
from groundmill.release.select.candidates import Candidate
from groundmill.release.select.questions import select_turns
from groundmill.scoring.asks import ask_of
from groundmill.scoring.context import SceneView
from groundmill.scoring.queries import query_from
from groundmill.scoring.scene_features import with_measurements
from groundmill.settings.schema import DecideSettings
from groundmill.util.progress import with_progress
from groundmill.util.proportions import Rate, rate_of

SettingsFor = Callable[[Case], DecideSettings]


class BoxScore(BaseModel):
    precision: Rate
    recall: Rate


def decided(case: Case, settings: DecideSettings) -> EpisodeLabels:
    """Without people's corrections: they would make the very frames that are scored right."""
    labels = replace(case.labels)
    decide(labels, settings)
    return labels


def score_boxes(cases: Sequence[Case], settings_for: SettingsFor) -> dict[str, BoxScore]:
    """By stage. `proposed` is the recall of every box, whatever its name and score: no later stage can pass it."""
    precision: dict[str, list[tuple[str, bool | None]]] = defaultdict(list)
    recall: dict[str, list[tuple[str, bool | None]]] = defaultdict(list)
    for case in cases:
        labels, tracks = decided(case, settings := settings_for(case)), evidence_in(case.labels)
        for frame in (frame for frame in labels.frames if frame.frame_id in case.truths):
            truth = case.truths[frame.frame_id]
            boxes = [(found or each).box for found, each in labels.segmented(frame) if each.sighting != "hidden"]
            found = (any(iou(true.box, box) >= MATCH_IOU for box in boxes) for true in truth.required)
            recall["proposed"] += [(case.name, is_found) for is_found in found]
            for stage, predictions in after_each_stage(labels, tracks, frame, settings):
                matching = match(predictions, truth)
                precision[stage] += [(case.name, verdict) for verdict in matching.verdicts.values()]
                recall[stage] += [(case.name, true in matching.matched.values()) for true in truth.required]
    stages = dict.fromkeys([*recall, "decide"])
    return {stage: BoxScore(precision=rate_of(precision[stage]), recall=rate_of(recall[stage])) for stage in stages}


def judge_answers(cases: Sequence[Case], settings_for: SettingsFor) -> list[Judged]:
    """Generated, balanced and capped as a release's are, so that the mix of questions is a release's too."""
    scenes: dict[str, Scene] = {}
    known: dict[str, tuple[FrameTruth, Matching]] = {}
    for case in cases:
        labels = decided(case, settings_for(case))
        known |= {key: (truth, match(kept_in(labels, key), truth)) for key, truth in case.truths.items()}
        labelled = (each for each in scenes_of(labels) if any(f.frame_id in case.truths for f in each.frames))
        instants = list(map(with_measurements, labelled))
        pairs = (each for each in scene_pairs(instants) if all(f.frame_id in case.truths for f in each.frames))
        scenes |= {scene.scene_id: scene for scene in (*instants, *pairs)}
    asked = _questions(list(scenes.values()))
    turns, _ = select_turns([each for each in asked if each.turn.frame_ids[-1] in known], Recipe())
    judged = []
    for turn in turns:
        scene = scenes[turn.scene_id]
        view = SceneView.of(scene, turn.frame_ids)
        frame = view.frame
        if ask_of(query_from(turn.query)).truth_from == "episode":
            is_right = judge_episode_turn(turn, view, [known[each][0] for each in turn.frame_ids])
        else:
            is_right = judge_turn(turn, view, *known[frame.frame_id])
        about = (scene.dataset, scene.episode, frame.camera, frame.reason)
        judged.append(Judged(*about, turn.family, turn.question, turn.answer, is_right))
    return judged


def _questions(scenes: Sequence[Scene]) -> Iterator[Candidate]:
    name_counts = _name_counts(scenes)
    for scene in with_progress(scenes, "questions", "scene"):
        yield from (each for each in candidates_about(scene, Recipe(), name_counts) if isinstance(each, Candidate))


def _name_counts(scenes: Iterable[Scene]) -> NameCounts:
    together: Counter[tuple[str, str]] = Counter()
    for scene in scenes:
        for frame in scene.frames:
            shown = {each.label for each in SceneView(scene, (frame,)).kept_objects if each.label}
            together.update((a, b) for a in shown for b in shown)
    return NameCounts.of(together)
