"""The rules of balance that releases of formats 1 and 2 were made by, and are still held to."""

import math
from collections import Counter
from collections.abc import Iterator

from groundmill.records.turns import Turn
from groundmill.release.recipe import Recipe
from groundmill.scoring.queries import Query

FREE_COUNTS_OF_ONE = 100
FREE_VQA_SAMPLES = 10


def pairing_key(turn: Turn, query: Query) -> str:
    """Two-sided questions with the same one are as often negative as positive."""
    return turn.template if query.expression else f"{turn.template} {turn.query}"


def caps_exceeded(counts: Counter[str], samples_by_is_vqa: Counter[bool], recipe: Recipe) -> Iterator[tuple[str, str]]:
    """Where, and what is wrong. `counts` are by answer."""
    if (ones := counts["1"]) > (cap := max(FREE_COUNTS_OF_ONE, counts.total() - ones)):
        yield "count", f"{ones:,} is over the {cap:,} that counts of one allows"
    if (share := recipe.caps.vqa_share) < 1 and recipe.families != ("vqa",):
        cap = max(FREE_VQA_SAMPLES, math.floor(samples_by_is_vqa[False] * share / (1 - share)))
        if samples_by_is_vqa[True] > cap:
            yield "vqa", f"{samples_by_is_vqa[True]:,} is over the {cap:,} that vqa_share allows"
