"""Which side an episode is on. It goes by a hash of an id alone, so that none changes sides as data is added."""

from groundmill import names
from groundmill.hashing import digest
from groundmill.release.recipe import Recipe


def split_of(dataset: str, episode: str, task: str, recipe: Recipe) -> str:
    unit: tuple[object, ...] = (dataset, episode)
    if recipe.split_by == "dataset":
        unit = (dataset,)
    elif recipe.split_by == "task" and (words := names.words_of(task)):
        unit = (words,)
    is_drawn = int(digest("split", *unit)[:8], 16) < recipe.validation_share * 16**8
    return "validation" if is_drawn or dataset in recipe.validation_datasets else "train"
