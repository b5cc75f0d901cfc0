"""Whose stored replies `--rescore` means. One name may have replies of several weights, URLs and precisions."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from groundmill.errors import BadInput
from groundmill.evaluation.harness.models import Subject, full_name, local_key, served_key
from groundmill.evaluation.harness.options import ModelOptions
from groundmill.evaluation.harness.store import repliers
from groundmill.lake.commits import Lake
from groundmill.models.refs import pin
from groundmill.models.vlm.providers import PROVIDERS
from groundmill.settings.training import Precision
from groundmill.settings.workspace import Workspace


def stored_subject(options: ModelOptions, workspace: Workspace, lake: Lake, benchmarks: list[str]) -> Subject:
    """The newest of those that fit the options. An option may be left out where the lake leaves no doubt."""
    name, revision = full_name(options.name, workspace), options.revision
    if not revision and Path(name).is_absolute() and Path(name, "config.json").is_file():
        revision = pin(name, None, download=False).revision  # the folder may hold a later checkpoint by now
    stored = [
        Subject(name, own_revision, key, convention)
        for key, own_revision, convention in repliers(lake, name, benchmarks)
        if revision in (None, own_revision)
    ]
    if not stored:
        raise BadInput(f"The lake has no reply of {name}{f' at revision {revision}' * bool(revision)} to score again.")
    if name.partition(":")[0] in PROVIDERS:
        return _served(stored, options.url)
    return _loaded(stored, options.precision or workspace.settings.evaluation.precision, options.image_splitting)


def _served(stored: Sequence[Subject], url: str | None) -> Subject:
    for each in stored:
        if each.key.startswith(tuple(served_key(each.name, url, label) for label in (None, each.revision))):
            return each
    if url:
        raise BadInput(f"The lake has no reply of {stored[0].name} from {url} to score again.")
    if len({each.key.partition("-")[0] for each in stored}) > 1:
        raise BadInput(f"The lake has replies of {stored[0].name} from several servers: choose one with --url.")
    return stored[0]


def _loaded(stored: Sequence[Subject], precision: Precision | None, image_splitting: bool) -> Subject:
    set_ups = [
        Subject(each.name, each.revision, each.key, each.convention, image_splitting=splits, precision=computed_in)
        for each, splits, computed_in in itertools.product(stored, (False, True), (None, *get_args(Precision)))
        if each.key == local_key(each.revision, splits, computed_in)
    ]
    # Replies from before precisions were recorded count only until newer ones are stored.
    set_ups = [each for each in set_ups if each.precision or not set_ups[0].precision]
    by_options = {(each.precision, each.image_splitting): each for each in reversed(set_ups)}
    if wanted := by_options.get((precision, image_splitting)):
        return wanted
    if len(by_options) == 1 and not (precision or image_splitting):
        return set_ups[0]
    held = sorted(
        f"{each or 'an unrecorded precision'}{' with image splitting' * splits}" for each, splits in by_options
    )
    raise BadInput(
        f"The lake has replies of {stored[0].name} only in {', and in '.join(held)}: "
        "choose with --precision and --image-splitting."
    )
