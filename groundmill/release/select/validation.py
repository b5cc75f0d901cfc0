"""Giving every family and domain rows in the validation split, which a small random share of episodes does not."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from groundmill.lake.labels import StageCache
from groundmill.lake.scenes import scenes_by_episode
from groundmill.lake.tables import PlannedEpisode
from groundmill.qa_templates.base import NameCounts
from groundmill.qa_templates.registry import FAMILIES, Family
from groundmill.records.labels import Scene, Turn
from groundmill.release.generate.questions import questions_about
from groundmill.release.generate.views import scene_pairs
from groundmill.release.recipe import Recipe, original_of, split_of
from groundmill.release.select.episodes import Admission
from groundmill.scoring.scene_features import with_measurements

FIRST_EPISODES = 24  # of each dataset. A family that is rarer than that is left to the random share.
MAX_FRAMES = 2000  # in all, since one process reads them. In so large a lake the random share does the rest.
MAX_HELD_SHARE = 1 / 3  # of a dataset's episodes so far


def stratified(
    recipe: Recipe,
    results: StageCache,
    plan: Sequence[PlannedEpisode],
    admission: Admission,
    families: Mapping[str, Family],
    name_counts: NameCounts,
) -> Recipe:
    """Adds to `validation_episodes` each that shows a family which its domain has in training and not in validation.

    An episode's side depends only on those before it in the plan, so none changes as data is added after them. Nor
    does it depend on the recipe's seed, size, domains or shipped families, so a series of releases shares one split.
    """
    if recipe.split_by != "episode" or not recipe.validation_share:
        return recipe
    families = FAMILIES | {name: each for name, each in families.items() if name in (recipe.families or families)}
    trained_on: dict[str, set[str]] = defaultdict(set)  # families, by domain
    held_out: dict[str, set[str]] = defaultdict(set)
    added = {dataset: list(episodes) for dataset, episodes in recipe.validation_episodes.items()}
    episodes_so_far, held_so_far, frames_so_far = Counter[str](), Counter[str](), 0
    for planned, scenes in _first_episodes(results, plan, admission):
        if frames_so_far >= MAX_FRAMES:
            break
        dataset, domain = planned.dataset, scenes[0].domain
        lacking = {name: family for name, family in families.items() if name not in held_out[domain]}
        shown = _families_in(scenes, lacking, name_counts)
        frames_so_far += sum(len(scene.frames) for scene in scenes)
        episodes_so_far[dataset] += 1
        original = original_of(planned.episode)
        is_held = original in added.get(dataset, ()) or split_of(dataset, planned.episode, "", recipe) == "validation"
        has_room = held_so_far[dataset] + 1 <= MAX_HELD_SHARE * episodes_so_far[dataset]
        if not is_held and has_room and shown and shown <= trained_on[domain]:
            added.setdefault(dataset, []).append(original)
            is_held = True
        if is_held:
            held_out[domain] |= shown
            held_so_far[dataset] += 1
        else:
            trained_on[domain] |= shown
    return recipe.model_copy(update={"validation_episodes": {name: tuple(each) for name, each in added.items()}})


def _first_episodes(
    results: StageCache, plan: Sequence[PlannedEpisode], admission: Admission
) -> Iterator[tuple[PlannedEpisode, list[Scene]]]:
    by_dataset = defaultdict(list)
    for planned in filter(results.is_finished, plan):
        by_dataset[planned.dataset].append(planned)
    first = [planned for episodes in by_dataset.values() for planned in episodes[:FIRST_EPISODES]]
    for planned, stored in scenes_by_episode(results, first if len(first) > 1 else [], images=True):
        scenes = admission.with_provenance(planned, stored)
        if scenes and not (admission.benchmark_of(planned, scenes) or admission.why_left_out(planned, scenes)):
            yield planned, scenes


def _families_in(scenes: Sequence[Scene], families: Mapping[str, Family], name_counts: NameCounts) -> set[str]:
    measured, found = [with_measurements(scene) for scene in scenes], set[str]()
    for scene in (*measured, *scene_pairs(measured)):
        unseen = {name: family for name, family in families.items() if name not in found}
        found |= {
            each.family for each in questions_about(scene, Recipe(), name_counts, unseen) if isinstance(each, Turn)
        }
    return found
