"""`score_answer`: a caller's own truth, checked and handed to a rule."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from groundmill.errors import BadInput
from groundmill.evaluation.benchmarks.public.rules import NO_MASK, RULES, Reply, Truth
from groundmill.evaluation.conventions import check_convention

_NEEDS = {
    "pixmo_count": ["count"],
    "robospatial": ["polygon"],
    "sharerobot_affordance": ["box"],
    "sharerobot_trajectory": ["trajectory", "image_size"],
}


def score(benchmark: str, answer: str, convention: str | None, truth: Mapping[str, Any]) -> dict[str, float]:
    name = benchmark.replace("-", "_")
    if not (rule := RULES.get(name)):
        raise BadInput(f"'{benchmark}' has no official rule. Choose from: {', '.join(RULES)}.")
    if convention is None or convention == "none":
        convention = rule.parsers[0]
    else:
        check_convention(convention)
    given = _checked(name, truth)
    credit = NO_MASK
    if (mask := given.pop("mask", None)) is not None and rule.credit:
        mask = np.asarray(mask)
        credit = rule.credit((mask * 255 if mask.dtype == bool else mask).astype(np.uint8))
        given["image_size"] = mask.shape[1], mask.shape[0]
    # A scorer with one parser never sees the convention.
    reply = Reply(answer, convention, official=len(rule.parsers) == 1 or convention in rule.parsers)
    return rule.mark(reply, Truth(**given), credit).metrics


def _checked(name: str, truth: Mapping[str, Any]) -> dict[str, Any]:
    known = ["mask", *(each.name for each in fields(Truth))]
    if unknown := truth.keys() - known:
        raise BadInput(f"score_answer takes no {', '.join(sorted(unknown))}. It takes {', '.join(known)}.")
    given = {key: value for key, value in truth.items() if value is not None}
    needed = [] if name.startswith("robospatial") and given.get("truth") else _NEEDS.get(name, ["mask"])
    if given.get("category") == "counting":
        needed = [*needed, "count"]
    if missing := [key for key in needed if key not in given or not np.size(given[key])]:
        raise BadInput(f"To score {name}, give {' and '.join(missing)}.")
    lists = {key: np.asarray(given[key]).tolist() for key in given.keys() & {"polygon", "box", "trajectory"}}
    return given | lists
