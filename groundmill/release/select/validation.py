"""Giving every family and domain rows in the validation split, which a small random share of episodes does not."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from groundmill.lake.labels import StageCache
from groundmill.lake.scenes import scenes_by_episode
from groundmill.lake.tables import PlannedEpisode
from groundmill.qa_templates.base import NameCounts
from groundmill.qa_templates.registry import FAMILIES, Family
from groundmill.records.labels import Scene
from groundmill.records.turns import Turn
from groundmill.release.generate.questions import questions_about
from groundmill.release.generate.views import scene_pairs
from groundmill.release.recipe import Recipe, original_of, split_of
from groundmill.release.select.episodes import Admission
from groundmill.scoring.scene_features import with_measurements

FIRST_EPISODES = 24  # of each dataset. A family that is rarer than that is left to the random share.
MAX_FRAMES = 400  # of each dataset too, since one process reads them
MAX_HELD_SHARE = 1 / 3  # of a dataset's episodes so far


def stratified(
    recipe: Recipe,
    results: StageCache,
    plan: Sequence[PlannedEpisode],
    admission: Admission,
    families: Mapping[str, Family],
) -> Recipe:
    """Adds to `validation_episodes` each that shows a family which its dataset has in training and not in validation.

    An episode's side depends only on those before it in its own dataset, so none changes as data is added. Nor does it
    depend on the recipe's seed, size, datasets, domains or shipped families, so a series of releases shares one split.
    """
    if recipe.split_by != "episode" or not recipe.validation_share:
        return recipe
    families = FAMILIES | {name: each for name, each in families.items() if name in (recipe.families or families)}
    by_dataset = defaultdict(list)
    for planned in filter(results.is_finished, plan):
        by_dataset[planned.dataset].append(planned)
    held_out = dict(recipe.validation_episodes)
    for dataset, episodes in by_dataset.items():
        if added := tuple(_to_hold_out(_first_episodes(results, episodes, admission), recipe, families)):
            held_out[dataset] = (*held_out.get(dataset, ()), *added)
    return recipe.model_copy(update={"validation_episodes": held_out})


def _to_hold_out(
    episodes: Iterable[tuple[PlannedEpisode, list[Scene]]], recipe: Recipe, families: Mapping[str, Family]
) -> Iterator[str]:
    """Of one dataset's."""
    trained_on: dict[str, set[str]] = defaultdict(set)  # families, by domain
    held_out: dict[str, set[str]] = defaultdict(set)
    added, held_so_far = set[str](), 0
    for number, (planned, scenes) in enumerate(episodes, 1):
        domain, original = scenes[0].domain, original_of(planned.episode)
        shown = _families_in(scenes, {name: each for name, each in families.items() if name not in held_out[domain]})
        is_held = original in added or split_of(planned.dataset, planned.episode, "", recipe) == "validation"
        if not is_held and held_so_far + 1 <= MAX_HELD_SHARE * number and shown and shown <= trained_on[domain]:
            added.add(original)
            is_held = True
            yield original
        (held_out if is_held else trained_on)[domain].update(shown)
        held_so_far += is_held


def _first_episodes(
    results: StageCache, episodes: Sequence[PlannedEpisode], admission: Admission
) -> Iterator[tuple[PlannedEpisode, list[Scene]]]:
    frames = 0
    first = episodes[:FIRST_EPISODES] if MAX_HELD_SHARE * len(episodes) >= 1 else []
    for planned, stored in scenes_by_episode(results, first, images=True):
        scenes = admission.with_provenance(planned, stored)
        if scenes and not (admission.benchmark_of(planned, scenes) or admission.why_left_out(planned, scenes)):
            yield planned, scenes
        if (frames := frames + sum(len(scene.frames) for scene in scenes)) >= MAX_FRAMES:
            return


def _families_in(scenes: Sequence[Scene], families: Mapping[str, Family]) -> set[str]:
    """With no counts of names, which depend on the other datasets."""
    measured, found = [with_measurements(scene) for scene in scenes], set[str]()
    for scene in (*measured, *scene_pairs(measured)):
        unseen = {name: family for name, family in families.items() if name not in found}
        found |= {
            each.family for each in questions_about(scene, Recipe(), NameCounts(), unseen) if isinstance(each, Turn)
        }
    return found
