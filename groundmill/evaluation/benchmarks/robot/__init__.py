"""RobotGrounding: the benchmark of the ACE-Brain-0.6 paper, built from the user's own held-out episodes."""

from dataclasses import dataclass, replace
from pathlib import Path

from groundmill.evaluation.benchmark import Benchmark, Question, Score, stored_images
from groundmill.evaluation.benchmarks.robot import folder
from groundmill.evaluation.benchmarks.robot.folder import BOX, BOX_IOUS, GROUPS
from groundmill.evaluation.own_questions import OwnQuestions, prompt_for, weakest
from groundmill.scoring.conventions import OWN_CONVENTION, check_convention

RULE = (
    "robot-grounding 1: every point in the box, one to one for every instance; IoU 0.5 and 0.75; exact counts and "
    "words; no point for an absent target; the mean over groups"
)


@dataclass(kw_only=True)
class RobotGrounding(OwnQuestions):
    def score(self, question: Question, reply: str) -> Score:
        score = super().score(question, reply)
        measures = dict(score.metrics)
        is_right = measures.pop("score")
        if question.subset == BOX:
            by_group = {group: float(measures["iou"] >= threshold) for group, threshold in BOX_IOUS.items()}
            return replace(score, metrics=by_group | measures)
        if question.truth.words == "none":  # the paper asks for no word, only for no point
            return replace(score, metrics={question.subset: float(not score.points)} | measures, parsed=True)
        return replace(score, metrics={question.subset: is_right} | measures)


def load_robot_grounding(path: Path, convention: str | None) -> Benchmark:
    check_convention(convention := convention or OWN_CONVENTION)
    manifest, images = folder.read_robot_manifest(path), stored_images(path / folder.IMAGES_FILE)
    questions = [
        Question(
            question_id=each.question_id,
            subset=each.kind,
            group=f"{each.dataset}/{each.episode}",
            prompt=prompt_for(each.question, each.key, convention),
            media=tuple(images[frame_id] for frame_id in each.frame_ids),
            truth=each.key,
        )
        for each in folder.read_questions(path)
    ]
    return RobotGrounding(
        name="robot-grounding",
        rule=RULE,
        questions=questions,
        convention=convention,
        truth_origin=weakest(manifest.questions_by_origin),
        headline=tuple(group for group in GROUPS if group not in manifest.empty_groups),
        notes=manifest.notes(),
    )
