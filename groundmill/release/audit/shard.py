"""All that can be checked within a piece of a shard. Pieces are independent, and any core can take one."""

from collections import defaultdict
from dataclasses import dataclass, field

import pyarrow as pa

from groundmill.errors import GroundmillError
from groundmill.qa_templates.wording import VARIANTS, Wording
from groundmill.records.turns import Turn
from groundmill.release.audit.findings import Audit
from groundmill.release.audit.images import ImageCheck, SceneFingerprint
from groundmill.release.audit.mix import ShardMix
from groundmill.release.blind import BlindQuestion, BlindSampler
from groundmill.release.manifest import Manifest
from groundmill.release.mix import with_domains
from groundmill.release.recipe import Recipe
from groundmill.release.select.conversations import subjects_of
from groundmill.release.shards import Shard, ShardTables
from groundmill.scoring.asks import Asks, ask_of
from groundmill.scoring.asks.base import DeclaredAsk
from groundmill.scoring.context import SceneView, Unknown
from groundmill.scoring.queries import Query, query_from

UNREADABLE = (OSError, ValueError, LookupError, pa.ArrowException, GroundmillError)
_COUNTED = ["sample_id", "frame_ids", "dataset", "family", "answer_form", "split", "domain"]


@dataclass
class Checked:
    audit: Audit
    mix: ShardMix | None = None  # None where the piece cannot be read
    scenes: list[SceneFingerprint] = field(default_factory=list)
    turns: pa.Table | None = None  # the columns that the manifest counts
    to_guess: list[BlindQuestion] = field(default_factory=list)


def record_unreadable(audit: Audit, number: int, error: Exception) -> None:
    audit.record("files", f"shard {number}", f"it cannot be read ({str(error).splitlines()[0]})")


@dataclass(frozen=True)
class ShardCheck(ImageCheck):
    asks: Asks

    def __call__(self, numbered_piece: tuple[int, ShardTables]) -> Checked:
        (number, piece), manifest = numbered_piece, self.manifest
        audit = Audit(release=manifest.name, version=manifest.version)
        try:
            shard = piece.records()
            with manifest.using_its_names():
                scenes = list(self.check_images(shard, audit))
                to_guess = check_turns(shard, manifest, self.recipe, self.asks, audit)
                mix = ShardMix.of(shard, manifest, self.recipe, self.asks)
                return Checked(audit, mix, scenes, with_domains(piece.samples, piece.scenes).select(_COUNTED), to_guess)
        except UNREADABLE as error:  # a row, or a mask in it
            record_unreadable(audit, number, error)
            return Checked(audit)


def check_turns(shard: Shard, manifest: Manifest, recipe: Recipe, asks: Asks, audit: Audit) -> list[BlindQuestion]:
    """Returns those to put to the blind guessers."""
    scenes, samples = {scene.scene_id: scene for scene in shard.scenes}, defaultdict(list)
    for turn in shard.samples:
        samples[turn.sample_id].append(turn)
    view, sampler, to_guess = None, BlindSampler(asks, manifest.counts.by_family), list[BlindQuestion]()
    for sample_id, turns in samples.items():
        first, where = turns[0], f"sample {sample_id}"
        is_in_order = [turn.turn for turn in turns] == list(range(len(turns)))
        if not is_in_order or len({(turn.scene_id, turn.frame_ids) for turn in turns}) > 1:
            audit.record("samples", where, "its turns are not one conversation about the same images")
        elif len(turns) > recipe.max_turns and first.answer_form != "text":
            audit.record("samples", where, "it has more than max_turns")
        scene = scenes.get(first.scene_id)
        if not (scene and first.frame_ids and {frame.frame_id for frame in scene.frames} >= set(first.frame_ids)):
            audit.record("evidence", where, "its scene or frame is not in the release")
            continue
        if view is None or view.scene is not scene or view.frame_ids != first.frame_ids:  # a view caches its work
            view = manifest.view_of(scene, first.frame_ids)
        sound = []
        for turn in turns:
            if fault := _turn_fault(turn, view, manifest, recipe, asks):
                audit.record(fault[0], f"{where} turn {turn.turn}", fault[1])
            else:
                sound.append(turn)
        if manifest.has_no_shortcuts:
            _check_nothing_is_given_away(sound, view, asks, audit)
        to_guess += sampler.questions_in(sound, view)
    return to_guess


def _check_nothing_is_given_away(conversation: list[Turn], view: SceneView, asks: Asks, audit: Audit) -> None:
    said: set[str] = set()
    for turn in conversation if len(conversation) > 1 else ():
        subjects = subjects_of(turn, query := query_from(turn.query), ask_of(query, asks), view)
        if again := subjects & said:
            where = f"sample {turn.sample_id} turn {turn.turn}"
            audit.record("conversations", where, f"an earlier turn is about the same {min(again)}")
        said |= subjects


def _turn_fault(turn: Turn, view: SceneView, manifest: Manifest, recipe: Recipe, asks: Asks) -> tuple[str, str] | None:
    try:
        ask = ask_of(query := query_from(turn.query), asks)
    except ValueError:
        return "evidence", "its query cannot be read"
    truth = ask.truth_of_turn(turn, query, view)
    if isinstance(truth, Unknown):
        return "evidence", f"the evidence does not settle it ({truth.reason})"
    if problem := ask.check(turn.answer, query, truth, view):
        return "answers", f"{turn.answer!r} is wrong: {problem}"
    if turn.object_ids != tuple(each.object_id for each in (*truth.objects, *truth.references)):
        return "evidence", "it cites other objects than its query finds"
    # Earlier releases set no limit. Without an ask's code, its targets are not known.
    can_tell = "min_target_px" in manifest.recipe and not isinstance(asks[query.ask], DeclaredAsk)
    if can_tell and (why := ask.why_hard_to_see(truth, view, recipe.min_target_px)):
        return "recipe", f"its target cannot be seen at the recipe's min_target_px ({why})"
    if turn.answer_form != ask.answer_form(truth) or turn.family != turn.template.partition(".")[0]:
        return "answers", "its answer form or family is mislabelled"
    if not _is_worded_as(query, turn, manifest):
        return "wording", "its question does not ask what its query does"
    scene = view.scene
    if (turn.dataset, turn.split) != (scene.dataset, manifest.split_of(scene, recipe)):
        return "split", "it is not in its episode's dataset and split"
    return None if turn.family in (recipe.families or [turn.family]) else ("recipe", "the recipe leaves out its family")


def _is_worded_as(query: Query, turn: Turn, manifest: Manifest) -> bool:
    # A wording ends with fixed words, which rule most of them out at once.
    wordings = manifest.wordings.get(turn.template, [])
    texts = [text for text in wordings if turn.question.endswith(text.rpartition("}")[2])]
    variants = (Wording(query, variant, manifest.phrases) for variant in range(VARIANTS))
    try:
        return any(wording.fill(text) == turn.question for wording in variants for text in texts)
    except KeyError:  # the query lacks something that the template's wordings say
        return False
