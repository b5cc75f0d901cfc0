"""The 24 spatial, driving, aerial and embodied benchmarks of ACE-Brain-0, and how each one runs."""

from dataclasses import dataclass
from typing import Literal

OWN_QUESTION_FILE = "question-file"
MetricName = Literal[
    "multiple-choice",
    "frame-accuracy",
    "exact-match",
    "typed-match",
    "absolute-error",
    "f1-3d",
    "bleu",
    "judge-rating",
    "judge-accept",
]


@dataclass(frozen=True)
class ByLmmsEval:
    title: str
    tasks: tuple[str, ...]
    headline: str  # one of the tasks' metrics
    full_score: float = 1.0  # on that metric's scale


@dataclass(frozen=True)
class ByQuestionFile:
    title: str
    metric: MetricName  # of the lines that name none
    max_tokens: int
    published_questions: int | None = None


@dataclass(frozen=True)
class BySimulator:
    title: str
    simulator: str


SUITE: dict[str, ByLmmsEval | ByQuestionFile | BySimulator] = {
    "vsi": ByLmmsEval("VSI", ("vsibench",), "vsibench_overall"),
    "mmsi": ByLmmsEval("MMSI", ("mmsi_bench",), "average"),
    "blink": ByLmmsEval("BLINK", ("blink",), "blink_acc"),
    "site": ByLmmsEval("SITE", ("site_bench_image", "site_bench_video"), "chance_adjusted_acc", full_score=100),
    "sat": ByLmmsEval("SAT", ("sat",), "exact_match"),
    "mindcube": ByLmmsEval("MindCube (tiny)", ("mindcube_tiny",), "overall_accuracy"),
    "multi3dref": ByQuestionFile("Multi3DRef", "f1-3d", 128, 11_120),
    "mme-realworld": ByLmmsEval("MME-RealWorld", ("mmerealworld",), "mme_realworld_score"),
    "maplm": ByQuestionFile("MAPLM", "frame-accuracy", 128, 6_000),
    "driveaction": ByQuestionFile("DriveAction", "exact-match", 128, 16_185),
    "nuscenes-qa": ByQuestionFile("NuScenes-QA", "exact-match", 128, 83_335),
    "nuplanqa": ByQuestionFile("NuPlanQA", "multiple-choice", 128, 1_801),
    "lingoqa": ByQuestionFile("LingoQA", "judge-accept", 256, 500),
    "urbanvideo-bench": ByQuestionFile("UrbanVideo-Bench", "multiple-choice", 256, 5_355),
    "aircopbench": ByQuestionFile("AirCopBench", "multiple-choice", 128, 1_031),
    "avi-math": ByQuestionFile("AVI-Math", "typed-match", 1024, 3_773),
    "airspatial-vqa": ByQuestionFile("AirSpatial-VQA", "absolute-error", 128),
    "hrvqa": ByQuestionFile("HRVQA", "exact-match", 128, 13_524),
    "erqa": ByLmmsEval("ERQA", ("erqa",), "erqa_acc"),
    "robovqa": ByQuestionFile("RoboVQA", "bleu", 128, 1_921),
    "openeqa": ByQuestionFile("OpenEQA", "judge-rating", 256, 1_636),
    "embspatial-bench": ByLmmsEval("EmbSpatial-Bench", ("embspatial",), "embspatial_acc"),
    "egoplan-bench2": ByLmmsEval("EgoPlan-Bench2", ("egoplan2",), "egoplan2_mcq_accuracy"),
    "eb-habitat": BySimulator("EB-Habitat", "EmbodiedBench"),
}
