"""Every question that a scene could be asked, with its answer or the reason that it has none."""

import random
from collections import Counter
from collections.abc import Iterator, Mapping

from groundmill.errors import GroundmillError
from groundmill.qa_templates.base import NameCounts, Subject
from groundmill.qa_templates.registry import FAMILIES, Family
from groundmill.qa_templates.wording import VARIANTS, Wording
from groundmill.records.labels import Scene
from groundmill.records.turns import Turn, Unasked
from groundmill.release.generate.views import views_of
from groundmill.release.recipe import Recipe, split_of
from groundmill.release.select.candidates import Candidate
from groundmill.scoring.asks.base import Ask
from groundmill.scoring.context import SceneView, Truth, Unknown
from groundmill.scoring.queries import Query
from groundmill.util.hashing import digest
from groundmill.util.progress import has_controls


def questions_about(
    scene: Scene, recipe: Recipe, name_counts: NameCounts, families: Mapping[str, Family] = FAMILIES
) -> Iterator[Turn | Unasked]:
    """`scene` has its measurements. A turn is in no sample yet."""
    for each in candidates_about(scene, recipe, name_counts, families):
        yield each.turn if isinstance(each, Candidate) else each


def candidates_about(
    scene: Scene, recipe: Recipe, name_counts: NameCounts, families: Mapping[str, Family] = FAMILIES
) -> Iterator[Candidate | Unasked]:
    for view in views_of(scene, recipe.seed):
        proposals = []
        for name, family in families.items():
            if name in (recipe.families or families) and family.suits(view):
                proposals += family.proposals(Subject(view, name_counts, digest(recipe.seed, name, view.frame_ids)))
        # A dataset's conversation keeps its order.
        proposals.sort(key=lambda each: (each[1].said_at or (), _seed_of(each[0], each[1], view, recipe)))
        asked: Counter[str] = Counter()
        for template, query, ask in proposals:
            name = template.partition(".")[0]
            # A cap on two-sided questions would only cost them their rarer side.
            is_capped = not ask.is_two_sided and not query.said
            if is_capped and asked[name] == recipe.caps.questions_per_family:
                yield Unasked(view.frame.frame_id, template, query.to_json(), "family_cap")
                continue
            truth = _plain_truth(ask, query, view, recipe)
            answer = truth if isinstance(truth, Unknown) else ask.write(query, truth, view)
            if isinstance(answer, str) and view.restored and not _holds_in(view.restored, answer, ask, query, recipe):
                answer = Unknown("needs_an_object_gone")
            if isinstance(answer, Unknown):
                yield Unasked(view.frame.frame_id, template, query.to_json(), answer.reason)
                continue
            assert not isinstance(truth, Unknown)
            rng = random.Random(_seed_of(template, query, view, recipe))
            question = _word(query, template, rng.choice(families[name].templates[template].wordings), rng)
            if has_controls(question + answer):
                yield Unasked(view.frame.frame_id, template, query.to_json(), "control_characters")
                continue
            asked[name] += is_capped
            turn = Turn(
                sample_id="",
                turn=0,
                split=split_of(scene.dataset, scene.episode, scene.task, recipe),
                dataset=scene.dataset,
                scene_id=scene.scene_id,
                frame_ids=view.frame_ids,
                family=name,
                template=template,
                question=question,
                answer=answer,
                answer_form=ask.answer_form(truth),
                object_ids=tuple(each.object_id for each in (*truth.objects, *truth.references)),
                query=query.to_json(),
            )
            yield Candidate.of(turn, query, ask, truth, view)


def _plain_truth(ask: Ask, query: Query, view: SceneView, recipe: Recipe) -> Truth | Unknown:
    truth = ask.truth(query, view)
    why = None if isinstance(truth, Unknown) else ask.why_hard_to_see(truth, view, recipe.min_target_px)
    return Unknown(why) if why else truth


def _holds_in(view: SceneView, answer: str, ask: Ask, query: Query, recipe: Recipe) -> bool:
    """A rejected or blocked object may really be there. So an answer must hold with it too, whatever its family."""
    truth = _plain_truth(ask, query, view, recipe)
    if isinstance(truth, Unknown) or isinstance(ask.write(query, truth, view), Unknown):
        return False
    return ask.check(answer, query, truth, view) is None


def _seed_of(template: str, query: Query, view: SceneView, recipe: Recipe) -> str:
    return digest(recipe.seed, view.frame_ids, template, query.to_json())


def _word(query: Query, template: str, wording: str, rng: random.Random) -> str:
    try:
        return Wording(query, rng.randrange(VARIANTS)).fill(wording)
    except KeyError as error:
        raise GroundmillError(f"A wording of {template} needs {error}, which {query.to_json()} lacks.") from error
