"""Which side an episode is on. It goes by a hash of an id alone, so that none changes sides as data is added."""

import functools

from groundmill import names
from groundmill.release.recipe import Recipe
from groundmill.util.hashing import digest


def split_of(dataset: str, episode: str, task: str, recipe: Recipe) -> str:
    return (
        "validation"
        if dataset in recipe.validation_datasets
        or _draw(dataset, episode, task, recipe.split_by) < recipe.validation_share
        else "train"
    )


@functools.lru_cache(maxsize=16)  # asked for each of an episode's answers
def _draw(dataset: str, episode: str, task: str, split_by: str) -> float:
    unit: tuple[object, ...] = (dataset, episode)
    if split_by == "dataset":
        unit = (dataset,)
    elif split_by == "task" and (words := names.words_of(task)):
        unit = (words,)
    return int(digest("split", *unit)[:8], 16) / 16**8
