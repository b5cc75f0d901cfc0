"""A release's validation split as a benchmark: each turn is a question, scored against the release's own evidence."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from groundmill.errors import BadInput, GroundmillError, one_line
from groundmill.evaluation.benchmark import Benchmark, Question, TruthOrigin, stored_images
from groundmill.evaluation.own_questions import OwnQuestions, origin_of, prompt_for, truth_of, weakest
from groundmill.lake.arrow import from_table
from groundmill.records.labels import Scene
from groundmill.records.turns import Turn
from groundmill.release.manifest import Manifest, read_manifest
from groundmill.release.shards import shard_numbers, shard_path
from groundmill.scoring.conventions import OWN_CONVENTION, check_convention
from groundmill.scoring.judge import EVAL
from groundmill.util.hashing import digest
from groundmill.util.progress import progress_bar

RULE = "held-out 1: points on the mask, one to one for every instance; IoU 0.5; paths within 5%; exact counts and words"


def load_held_out(release_folder: Path, convention: str | None, max_questions: int | None = None) -> Benchmark:
    check_convention(convention := convention or OWN_CONVENTION)
    manifest = read_manifest(release_folder)
    try:
        turns = list(_validation_turns(release_folder))
        if not turns:
            raise BadInput(
                f"Release {manifest.title} has no validation question that a rule can score. "
                "Raise `validation_share` in its recipe, or set `validation_datasets`, and release it again."
            )
        with manifest.using_its_names():
            asked = list(_questions(release_folder, _sample(turns, max_questions), manifest, convention))
    except (OSError, ValueError, KeyError, pa.ArrowException) as error:
        raise GroundmillError(
            f"Release {manifest.title} is damaged ({one_line(error)}): run `groundmill audit`."
        ) from error
    origins = Counter(origin for _, origin in asked)
    notes = [f"{len(asked):,} of the {len(turns):,} validation questions of release {manifest.title}."]
    if guessed := origins["model-labelled"]:
        notes.append(f"The truth of {guessed:,} of them is model-labelled, so a right reply may be scored as wrong.")
    return OwnQuestions(
        name="held-out",
        rule=RULE,
        questions=[question for question, _ in asked],
        convention=convention,
        truth_origin=weakest(origins),
        notes=notes,
    )


def can_be_scored(release_folder: Path) -> bool:
    return any(_validation_turns(release_folder))


def _validation_turns(folder: Path) -> Iterator[tuple[int, Turn]]:
    """Each with its shard's number."""
    wanted = (pc.field("split") == "validation") & (pc.field("answer_form") != "text")
    for number in shard_numbers(folder):
        table = pq.read_table(shard_path(folder, "samples", number), filters=wanted, partitioning=None)
        yield from ((number, turn) for turn in from_table(table, Turn))


def _sample(turns: list[tuple[int, Turn]], size: int | None) -> list[tuple[int, Turn]]:
    """By what each asks, and not by where it is stored. They keep their order, which is that of their images."""
    if size is None:
        return turns
    lots = [digest("held-out", turn.frame_ids, turn.template, turn.query) for _, turn in turns]
    return [turns[index] for index in sorted(heapq.nsmallest(size, range(len(turns)), key=lots.__getitem__))]


def _questions(
    folder: Path, turns: Sequence[tuple[int, Turn]], manifest: Manifest, convention: str
) -> Iterator[tuple[Question, TruthOrigin]]:
    by_shard = defaultdict(list)
    for number, turn in turns:
        by_shard[number].append(turn)
    with progress_bar("held-out", len(turns), "question") as bar:
        for number, own in by_shard.items():
            wanted = pc.field("scene_id").isin({turn.scene_id for turn in own})
            table = pq.read_table(shard_path(folder, "scenes", number), filters=wanted, partitioning=None)
            scenes = {scene.scene_id: scene for scene in from_table(table, Scene)}
            images = stored_images(shard_path(folder, "images", number))
            for turn in own:
                view = manifest.view_of(scene := scenes[turn.scene_id], turn.frame_ids)
                ask, query, truth = truth_of(turn, view, manifest.asks)
                key = ask.key(query, truth, view, EVAL)
                question = Question(
                    question_id=f"{turn.sample_id}-{turn.turn}",
                    subset=turn.template,
                    group=f"{scene.dataset}/{scene.episode}",
                    prompt=prompt_for(turn.question, key, convention),
                    media=tuple(images[each] for each in turn.frame_ids),
                    truth=key,
                    asks=turn.question,
                )
                yield question, origin_of(ask, query, truth, view)
                bar.update()
