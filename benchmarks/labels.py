"""How right the `cpu` profile's labels are on every labelled set, and the fit of OWL-ViT's shipped calibration.

python benchmarks/labels.py ../shared/data FOLDER [--fit]

It runs the stages in this process, which takes hours on two cores, and keeps each episode's raw outputs in FOLDER.
`groundmill measure` gives the same figures for one set.
"""

import argparse
import functools
import pickle
from collections.abc import Iterator
from pathlib import Path

from groundmill.annotators.backends.owlvit import OwlVitDetector
from groundmill.annotators.keyframes.stage import extract_frames
from groundmill.annotators.motion.stage import find_motion
from groundmill.annotators.pipeline import MODEL_STAGES
from groundmill.annotators.stage import StageContext
from groundmill.annotators.vocabulary import Vocabulary
from groundmill.errors import Unreadable
from groundmill.quality.calibration import fit, fold_settings
from groundmill.quality.labelled_set import LabelledFrames, LabelledSet, episode_cases
from groundmill.quality.metrics import SettingsFor, decided, judge_answers, score_boxes
from groundmill.quality.truth import Case
from groundmill.records.labels import EpisodeLabels
from groundmill.release.error_rates import accuracy_of
from groundmill.settings.schema import Calibration, DatasetSettings, DecideSettings, KeyframeSettings, Settings
from groundmill.settings.workspace import Workspace
from groundmill.settings.yaml_files import write_yaml
from groundmill.sources import open_source

BRIDGE = "bridge-640-mp4-json"
# No scene of these is in any set that is reported with the shipped weights.
FITTED_EPISODES = ("droid-3view-mp4-json", "agibot-3view-calibrated", "lerobot-v20-gr1-sim")
OTHER_EPISODES = (
    "lerobot-v21-cr5-banana",
    "lerobot-v21-g1-inspire",
    "lerobot-v30-droid",
    "dualarm-3view-table-cleanup",
)
PRECISION = {"ranked": 0.9, "paired": 0.94}
MAX_STILLS = 129  # of a set


@functools.cache
def loaded(stage_class):
    (stage := stage_class.create(StageContext(Workspace(Path.cwd(), Settings()), {}))).load()
    return stage


def annotated(dataset: DatasetSettings, folder: Path, cameras_of=lambda episode: None) -> Iterator[EpisodeLabels]:
    source = open_source(dataset)
    for episode in source.episodes():
        path = folder / f"{dataset.name}_{episode.replace('/', '-')}.pkl"
        if not path.exists():
            labels = EpisodeLabels(dataset.name, episode, pending_keys={"detect": f"k{episode}"})
            try:
                extract_frames(source, labels, KeyframeSettings())
            except Unreadable:
                continue
            if cameras := cameras_of(episode):
                labels.frames = [frame for frame in labels.frames if frame.camera in cameras]
            if not labels.frames:
                continue
            loaded(Vocabulary).listed = {dataset.name: dataset.vocabulary or ()}
            for stage_class in MODEL_STAGES:
                loaded(stage_class).annotate(labels)
            find_motion(source, labels)
            folder.mkdir(parents=True, exist_ok=True)
            path.write_bytes(pickle.dumps(labels))
        yield pickle.loads(path.read_bytes())


def label_files(data: Path, name: str) -> list[LabelledFrames]:
    paths = Path(__file__).with_name("labelled_frames.json"), data / "labelled/robot-frames/instances.json"
    return [LabelledFrames(path, name) for path in paths]


def episodes(data: Path, name: str, folder: Path, *, listed: bool = False) -> list[Case]:
    """With `listed`, the annotators get the names of the set's labelled objects as a user's list."""
    files, dataset = label_files(data, name), DatasetSettings(name=name, path=str(data / "robot" / name))
    if listed:
        truths = (truth for case in episodes(data, name, folder) for truth in case.truths.values())
        dataset = dataset.model_copy(
            update={"vocabulary": tuple(sorted({e.label for t in truths for e in t.required}))}
        )

    def cameras_of(episode: str) -> set[str]:
        return {image.camera for image in files[0].images if image.episode == episode}

    return episode_cases(annotated(dataset, folder / ("listed" if listed else "episodes"), cameras_of), files)


def stills(data: Path, name: str, folder: Path) -> list[Case]:
    labelled = LabelledSet(DatasetSettings(name=name, path=str(data / "labelled" / name), max_episodes=MAX_STILLS))
    return [labelled.case_of(labels) for labels in annotated(labelled.blind, folder / "stills")]


def report(name: str, cases: list[Case], settings_for: SettingsFor) -> None:
    score = score_boxes(cases, settings_for)["decide"]
    kept = sum(each.kept for case in cases for each in decided(case, settings_for(case)).objects)
    answers = accuracy_of(judge_answers(cases, settings_for))
    print(
        f"{name}: {sum(len(case.truths) for case in cases)} frames, {score.recall.judged} objects; "
        f"precision {score.precision}, {score.precision.unjudged} unjudged; recall {score.recall}; "
        f"{kept / sum(len(case.labels.frames) for case in cases):.1f} kept a keyframe; "
        f"answers {answers}, {answers.unjudged} unjudged",
        flush=True,
    )


def main(data: Path, folder: Path, *, write_fit: bool) -> None:
    recorded = [case for name in FITTED_EPISODES for case in episodes(data, name, folder)]
    lvis, coco = stills(data, "lvis-val", folder), stills(data, "coco-val", folder)
    seen = {"ranked": recorded + lvis, "paired": coco}
    fits = {
        regime: fit(cases, lambda case: DecideSettings(), Calibration(precision=PRECISION[regime], fitted_on=["it"]))
        for regime, cases in seen.items()
    }
    if write_fit:
        shipped = Calibration(
            precision=min(PRECISION.values()),
            fitted_on=(*FITTED_EPISODES, "lvis-val", "coco-val"),
            recogniser="siglip",
            labels={regime: each.calibration.labels[regime] for regime, each in fits.items()},
            # The `ranked` sets are mostly LVIS's, whose crowds of specks would forbid counting two cans on a table.
            sets={"paired": fits["paired"].calibration.sets["paired"]},
            pictures=" ".join(sorted({key for cases in seen.values() for case in cases for key in case.image_hashes})),
        )
        write_yaml(OwlVitDetector.calibration, shipped.model_dump(mode="json", exclude_defaults=True))
        return

    folds = {
        "paired": fits["paired"].folds,
        "ranked": [e.model_copy(update={"sets": {}}) for e in fits["ranked"].folds],
    }

    def unseen(case: Case) -> DecideSettings:
        """The shipped weights or, for a case that they were fitted on, those of the fold that left it out."""
        regime = next((regime for regime, cases in seen.items() if any(case is each for each in cases)), None)
        return fold_settings(DecideSettings(), folds[regime], case) if regime else DecideSettings()

    bridge, others = (
        episodes(data, BRIDGE, folder),
        [c for name in OTHER_EPISODES for c in episodes(data, name, folder)],
    )
    report("Bridge", bridge, unseen)
    report("Bridge, with a list", episodes(data, BRIDGE, folder, listed=True), unseen)
    report("CR5, G1, DROID and the dual-arm set", others, unseen)
    report("DROID at 320 px, AgiBot and GR-1, cross-validated", recorded, unseen)
    report("all episodes", bridge + others + recorded, unseen)
    for name in ("robot-frames", "ycb-video"):
        report(name, stills(data, name, folder), unseen)
    report("lvis-val, cross-validated", lvis, unseen)
    report("coco-val, cross-validated", coco, unseen)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--fit", action="store_true", help="write annotators/backends/owlvit.yaml, and report nothing")
    arguments = parser.parse_args()
    main(arguments.data, arguments.folder, write_fit=arguments.fit)
