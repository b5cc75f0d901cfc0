"""The shares that keep a question's words from giving its answer away. Selection and the audit share them."""

import math

from groundmill.records.labels import Turn
from groundmill.release.recipe import Recipe
from groundmill.scoring.asks import ASKS, Asks, ask_of
from groundmill.scoring.queries import query_from

MAX_FORM_SHARE = 0.7
# Below these numbers a share says little, and a cap would empty a small release.
FREE_COUNTS_OF_ONE = 100
FREE_VQA_SAMPLES = 10


def pairing_key(turn: Turn, asks: Asks = ASKS) -> str | None:
    """Questions with one key must be positive as often as negative. None for a question with no negative."""
    try:
        ask = ask_of(query := query_from(turn.query), asks)
    except ValueError:  # only in a damaged release, and the audit says so
        return None
    if not ask.is_two_sided:
        return None
    # A dataset's description belongs to one image, and has no partner in another.
    return turn.template if query.expression else f"{turn.template} {turn.query}"


def is_negative(turn: Turn) -> bool:
    return turn.answer_form == "categorical" and turn.answer in ("no", "none")


def max_counts_of_one(other_counts: int) -> int:
    return max(FREE_COUNTS_OF_ONE, other_counts)


def max_vqa_samples(other_samples: int, recipe: Recipe) -> int:
    share = recipe.caps.vqa_share
    if share == 1 or recipe.families == ("vqa",):
        return recipe.target_samples
    return max(FREE_VQA_SAMPLES, math.floor(other_samples * share / (1 - share)))
