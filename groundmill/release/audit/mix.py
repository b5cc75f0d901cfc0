"""The rules that hold for a release as a whole: balance, shares, caps, and that the words give no answer away."""

import heapq
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from groundmill.release.audit.findings import Audit, Guessability
from groundmill.release.manifest import Manifest
from groundmill.release.recipe import Recipe
from groundmill.release.select import balance
from groundmill.release.shards import Shard
from groundmill.scoring.asks import Asks
from groundmill.scoring.queries import query_from
from groundmill.util.hashing import digest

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
    forms: Counter[tuple[str, str]] = field(default_factory=Counter)  # by template and form, where `none` is offered
    counts_by_is_one: Counter[bool] = field(default_factory=Counter)
    samples_by_is_vqa: Counter[bool] = field(default_factory=Counter)
    samples_by_episode: Counter[tuple[str, str]] = field(default_factory=Counter)


@dataclass
class ShardMix(Mix):
    over_family_cap: Counter[tuple[tuple[str, ...], str]] = field(default_factory=Counter)
    to_guess: list[tuple[str, str, str, str]] = field(default_factory=list)  # a guesser, and what it takes

    @classmethod
    def of(cls, shard: Shard, recipe: Recipe, asks: Asks) -> Self:
        episodes = {scene.scene_id: scene.episode for scene in shard.scenes}
        mix, by_frames_and_family = cls(), Counter[tuple[tuple[str, ...], str]]()
        for turn in shard.samples:
            frame_id = "".join(turn.frame_ids[-1:])
            if key := balance.pairing_key(turn, asks):
                if asks[query_from(turn.query).ask].may_decline:
                    mix.forms[turn.template, turn.answer_form] += 1
                mix.positives_over_negatives[key] += -1 if balance.is_negative(turn) else 1
                # The wording says which pair of answers is on offer, so the guess is only between the two.
                # Expressions have no exact partners, and the others' fairness must not hide a shortcut in them.
                guesser = "expression" if key == turn.template else "yes_no_none"
                side = "negative" if balance.is_negative(turn) else "positive"
                mix.to_guess.append((guesser, frame_id, turn.question, side))
            elif turn.answer_form != "text":
                by_frames_and_family[turn.frame_ids, turn.family] += 1
            if turn.answer_form == "count":
                mix.counts_by_is_one[turn.answer == "1"] += 1
                mix.to_guess.append(("count", frame_id, turn.question, turn.answer))
            if turn.turn == 0:
                mix.samples_by_is_vqa[turn.answer_form == "text"] += 1
                mix.samples_by_episode[turn.dataset, episodes.get(turn.scene_id, "")] += 1
        cap = recipe.caps.questions_per_family
        mix.over_family_cap.update({key: count for key, count in by_frames_and_family.items() if cap and count > cap})
        return mix


class MixCheck:
    def __init__(self, manifest: Manifest, recipe: Recipe, audit: Audit) -> None:
        self._recipe, self._audit = recipe, audit
        self._has_caps = not manifest.is_first_format
        self._tallies = Mix()
        self._guessers = {"yes_no_none": Guesser(), "expression": Guesser(), "count": Guesser()}

    def add(self, shard: ShardMix) -> None:
        for name, tally in vars(self._tallies).items():
            tally.update(getattr(shard, name))
        for guesser, *question in shard.to_guess:
            self._guessers[guesser].add(*question)
        self._check_cap("questions_per_family", shard.over_family_cap, self._recipe.caps.questions_per_family)

    def conclude(self) -> None:
        audit, caps = self._audit, self._recipe.caps
        for key, excess in self._tallies.positives_over_negatives.items():
            if excess:
                audit.record("balance", key, f"positives and negatives differ by {abs(excess)}")
        by_template: dict[str, Counter[str]] = defaultdict(Counter)
        for (template, form), count in self._tallies.forms.items():
            by_template[template][form] = count
        for template, forms in by_template.items():
            ((form, most),) = forms.most_common(1)
            if most > balance.MAX_FORM_SHARE * forms.total():
                audit.record("balance", template, f"{most / forms.total():.0%} of its answers have the form {form}")
        ones, vqa, by_dataset = self._tallies.counts_by_is_one, self._tallies.samples_by_is_vqa, Counter[str]()
        for (dataset, _), samples in self._tallies.samples_by_episode.items():
            by_dataset[dataset] += samples
        self._check_cap("samples_per_episode", self._tallies.samples_by_episode, caps.samples_per_episode)
        self._check_cap("samples_per_dataset", by_dataset, caps.samples_per_dataset)
        self._check_cap("vqa_share", Counter(vqa=vqa[True]), balance.max_vqa_samples(vqa[False], self._recipe))
        self._check_cap("counts of one", Counter(count=ones[True]), balance.max_counts_of_one(ones[False]))
        audit.text_only = {name: found for name, guesser in self._guessers.items() if (found := guesser.assess())}
        for name, found in audit.text_only.items():
            if name != "count" and found.lower_bound > found.majority_rate + MAX_ADVANTAGE:
                guessed = f"{found.accuracy:.0%} can be guessed from the words alone, against {found.majority_rate:.0%}"
                audit.record("shortcuts", f"{name} questions", guessed)

    def _check_cap(self, name: str, tally: Counter, cap: int | None) -> None:
        for where, count in tally.items():
            if self._has_caps and cap and count > cap:
                self._audit.record("caps", str(where), f"{count:,} is over the {cap:,} that {name} allows")
