"""The rules that hold for a release as a whole: balance, shares, caps, and that the words give no answer away."""

import heapq
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pyarrow as pa

from groundmill.release.audit import earlier_formats
from groundmill.release.audit.findings import Audit, Guessability
from groundmill.release.manifest import Manifest
from groundmill.release.mix import MixTally
from groundmill.release.recipe import Recipe
from groundmill.release.rejected import REJECTED
from groundmill.release.select.balance import max_share_of
from groundmill.release.select.candidates import number_in, side_of
from groundmill.release.select.shares import FREE_ANSWERS
from groundmill.release.shards import Shard
from groundmill.scoring.asks import Asks, ask_of
from groundmill.scoring.queries import query_from
from groundmill.util.hashing import digest

# Selection rounds to whole answers in each source, so a limit may be passed by this part, and this many in each.
ROUNDING_SHARE, ROUNDING_ANSWERS = 0.1, 3
MAX_ADVANTAGE = 0.05  # of the lower bound over the majority rate
MAX_QUESTIONS = 100_000  # a sample this large gives the accuracy to within half a point
MIN_IMAGES = 10
FOLDS = 5


class Guesser:
    def __init__(self) -> None:
        self._sample: list[tuple[str, str, str]] = []  # a heap of image, question and answer

    def add(self, frame_id: str, question: str, answer: str) -> None:
        # Frame ids are hashes, so the largest are a random sample of the images.
        push = heapq.heappush if len(self._sample) < MAX_QUESTIONS else heapq.heappushpop
        push(self._sample, (digest([frame_id]), question, answer))

    def assess(self) -> Guessability | None:
        """By cross-validation, split by image. None if there are too few images to split."""
        if len({image for image, _, _ in self._sample}) < MIN_IMAGES:
            return None
        # These take a second to import, and only an audit needs them.
        from scipy.stats import binomtest
        from sklearn.feature_extraction.text import CountVectorizer
        from sklearn.linear_model import RidgeClassifier
        from sklearn.model_selection import GroupKFold, cross_val_predict

        images, questions, answers = zip(*sorted(self._sample), strict=True)
        words = CountVectorizer(ngram_range=(1, 3), token_pattern=r"\w+", binary=True, dtype=np.float64)
        model, features = RidgeClassifier(solver="lsqr", tol=1e-3), words.fit_transform(questions)
        guesses = cross_val_predict(model, features, answers, groups=images, cv=GroupKFold(FOLDS))
        right = int((guesses == np.array(answers)).sum())
        return Guessability(
            questions=len(answers),
            accuracy=right / len(answers),
            lower_bound=binomtest(right, len(answers), alternative="greater").proportion_ci(0.99).low,
            majority_rate=max(Counter(answers).values()) / len(answers),
        )


@dataclass
class Mix:
    """The tallies of some shards."""

    positives_over_negatives: Counter[str] = field(default_factory=Counter)
    # By template, form, number of options, and the count, length or letter.
    spread: Counter[tuple[str, str, int, str]] = field(default_factory=Counter)
    samples_by_source: Counter[tuple[str, str]] = field(default_factory=Counter)  # a dataset and a domain
    samples_by_is_vqa: Counter[bool] = field(default_factory=Counter)
    samples_by_episode: Counter[tuple[str, str]] = field(default_factory=Counter)


@dataclass
class ShardMix(Mix):
    over_family_cap: Counter[tuple[tuple[str, ...], str]] = field(default_factory=Counter)
    to_guess: list[tuple[str, str, str, str]] = field(default_factory=list)  # a guesser, and what it takes

    @classmethod
    def of(cls, shard: Shard, manifest: Manifest, recipe: Recipe, asks: Asks) -> Self:
        episodes = {scene.scene_id: scene.episode for scene in shard.scenes}
        domains = {scene.scene_id: scene.domain for scene in shard.scenes}
        mix, by_frames_and_family = cls(), Counter[tuple[tuple[str, ...], str]]()
        for turn in shard.samples:
            if turn.turn == 0:
                mix.samples_by_is_vqa[turn.answer_form == "text"] += 1
                mix.samples_by_source[turn.dataset, domains.get(turn.scene_id, "")] += 1
                mix.samples_by_episode[turn.dataset, episodes.get(turn.scene_id, "")] += 1
            try:
                ask = ask_of(query := query_from(turn.query), asks)
            except ValueError:  # the check of each turn says so
                continue
            frame_id = "".join(turn.frame_ids[-1:])
            if ask.is_two_sided:
                key = turn.family if manifest.has_no_shortcuts else earlier_formats.pairing_key(turn, query)
                mix.positives_over_negatives[key] += -1 if side_of(turn) == "negative" else 1
                # The wording says which pair of answers is on offer, so the guess is only between the two.
                # Expressions are a dataset's own words, and the others' fairness must not hide a shortcut in them.
                guesser = "expression" if query.expression else "yes_no_none"
                mix.to_guess.append((guesser, frame_id, turn.question, side_of(turn)))
            elif turn.answer_form != "text":
                by_frames_and_family[turn.frame_ids, turn.family] += 1
            if ask.is_about_all or query.options:
                answer = turn.answer if query.options else number_in(turn)
                mix.spread[turn.template, ask.form, len(query.options or ()), answer] += 1
            if turn.answer_form == "count":
                mix.to_guess.append(("count", frame_id, turn.question, turn.answer))
        cap = recipe.caps.questions_per_family
        mix.over_family_cap.update({key: count for key, count in by_frames_and_family.items() if cap and count > cap})
        return mix


class MixCheck:
    def __init__(self, manifest: Manifest, recipe: Recipe, audit: Audit) -> None:
        self._manifest, self._recipe, self._audit = manifest, recipe, audit
        self._tallies, self._mix = Mix(), MixTally()
        self._guessers = {"yes_no_none": Guesser(), "expression": Guesser(), "count": Guesser()}
        # Rejected answers were taken out after selection, and may all have been of one kind.
        self._holes = sum(drop.count for drop in manifest.funnel.questions.drops if drop.reason == REJECTED)

    def add(self, shard: ShardMix, turns: pa.Table) -> None:
        for name, tally in vars(self._tallies).items():
            tally.update(getattr(shard, name))
        self._mix.add(turns)
        for guesser, *question in shard.to_guess:
            self._guessers[guesser].add(*question)
        self._check_cap("questions_per_family", shard.over_family_cap, self._recipe.caps.questions_per_family)

    def conclude(self) -> None:
        audit, caps, by_dataset = self._audit, self._recipe.caps, Counter[str]()
        for key, excess in self._tallies.positives_over_negatives.items():
            if abs(excess) > self._holes:
                audit.record("balance", key, f"positives and negatives differ by {abs(excess)}")
        for (dataset, _), samples in self._tallies.samples_by_episode.items():
            by_dataset[dataset] += samples
        self._check_cap("samples_per_episode", self._tallies.samples_by_episode, caps.samples_per_episode)
        self._check_cap("samples_per_dataset", by_dataset, caps.samples_per_dataset)
        if self._manifest.has_no_shortcuts:
            self._check_spread()
            self._check_shares()
        elif not self._manifest.is_first_format:
            counts = Counter[str]()
            for (_, form, _, number), answers in self._tallies.spread.items():
                counts[number] += answers * (form == "count")
            for fault in earlier_formats.caps_exceeded(counts, self._tallies.samples_by_is_vqa, self._recipe):
                audit.record("caps", *fault)
        audit.text_only = {name: found for name, guesser in self._guessers.items() if (found := guesser.assess())}
        for name, found in audit.text_only.items():
            if name != "count" and found.lower_bound > found.majority_rate + MAX_ADVANTAGE:
                guessed = f"{found.accuracy:.0%} can be guessed from the words alone, against {found.majority_rate:.0%}"
                audit.record("shortcuts", f"{name} questions", guessed)

    def _check_spread(self) -> None:
        by_template: dict[tuple[str, str, int], Counter[str]] = defaultdict(Counter)
        for (template, form, options, answer), count in self._tallies.spread.items():
            by_template[template, form, options][answer] = count
        for (template, form, options), answers in by_template.items():
            ((answer, most),) = answers.most_common(1)
            if most > self._allowed(max_share_of(form, options), answers.total()):
                commonest = f"a list of {answer}" if form == "points" else answer
                self._audit.record("balance", template, f"{most / answers.total():.0%} of its answers are {commonest}")

    def _check_shares(self) -> None:
        rows = self._mix.rows(self._recipe)
        if rows != self._manifest.mix:
            self._audit.record("counts", "manifest.json", "the samples do not add up to its mix")
        answers = Counter({row.name: row.answers for row in rows if row.by == "family"})
        for family, cap in self._recipe.family_caps.items():
            if answers[family] > FREE_ANSWERS + self._allowed(cap, answers.total()):
                self._audit.record("caps", family, f"it has {answers[family] / answers.total():.0%}, for {cap:.0%}")

    def _allowed(self, share: float, answers: int) -> float:
        rounding = ROUNDING_ANSWERS * len(self._tallies.samples_by_source)
        return (1 + ROUNDING_SHARE) * share * (answers + self._holes) + rounding

    def _check_cap(self, name: str, tally: Counter, cap: int | None) -> None:
        for where, count in tally.items():
            if not self._manifest.is_first_format and cap and count > cap:
                self._audit.record("caps", str(where), f"{count:,} is over the {cap:,} that {name} allows")
