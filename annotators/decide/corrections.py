"""The `corrections` stage: what `decide` does for people's word on a model's labels, done for a dataset's own.

An episode has it only if there is something to apply. It reads no file, so a changed list imports nothing again.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple, replace

from groundmill import names
from groundmill.annotators.decide.name_lists import Renaming, apply_block
from groundmill.annotators.decide.rejections import apply_rejections, identity_of
from groundmill.annotators.decide.reviewed_stage import ReviewedStage
from groundmill.annotators.decide.reviews import apply_reviews
from groundmill.records.labels import CORRECTED_TABLES, CORRECTIONS_STAGE, EpisodeLabels
from groundmill.records.review import Rejection, Review
from groundmill.settings.schema import DecideSettings
from groundmill.util.hashing import digest


class Corrections(ReviewedStage):
    name = CORRECTIONS_STAGE
    reads = ("frames", *CORRECTED_TABLES)
    writes = CORRECTED_TABLES
    rewrites = True

    def key_of(self, dataset: str, episode: str, before: str) -> str | None:
        """None where there is nothing to apply."""
        settings, reviews = self._settings[dataset], self.reviews.get((dataset, episode), ())
        rejected = identity_of(self.rejections.get((dataset, episode), ()))
        said = [settings.rename, sorted(settings.block), list(map(astuple, reviews)), rejected]
        return digest(self.name, self.version, names.LEXICON_HASH, said, before) if any(said) else None

    def annotate(self, labels: EpisodeLabels) -> None:
        key = labels.dataset, labels.episode
        correct(labels, self._settings[labels.dataset], self.reviews.get(key, ()), self.rejections.get(key, ()))


def correct(
    labels: EpisodeLabels,
    settings: DecideSettings,
    reviews: Sequence[Review] = (),
    rejections: Sequence[Rejection] = (),
) -> None:
    given, renaming = labels.objects, Renaming(settings.rename)
    renaming.apply(labels)
    things = {each.label for each in labels.objects if each.label and each.kind == "thing"}
    things |= {name for row in labels.coverage for name in row.names}
    # A name that a reviewer types is stored in its usual form, and the dataset may spell it otherwise.
    respelt = functools.partial(_respelt, renaming, things, {names.canonical(name): name for name in sorted(things)})
    apply_reviews(labels, [_under_todays_names(review, respelt) for review in reviews], things)
    apply_block(labels, settings.block, given)
    apply_rejections(labels, rejections)


def _respelt(renaming: Renaming, things: set[str], spellings: Mapping[str, str], name: str) -> str:
    name = name if name in things else renaming(name)
    return name if name in things else spellings.get(names.canonical(name), name)


def _under_todays_names(review: Review, respelt: Callable[[str], str]) -> Review:
    name, marks = review.name and respelt(review.name), tuple(replace(m, name=respelt(m.name)) for m in review.marks)
    # "No other mug" says nothing of cups.
    is_void = name != review.name and review.verdict in ("complete", "absent")
    return replace(review, name=name, marks=marks, verdict="added" if is_void else review.verdict)
