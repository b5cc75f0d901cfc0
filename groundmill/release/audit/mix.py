"""The rules that hold for a release as a whole: balance, shares and caps."""

from collections import Counter, defaultdict

from groundmill.release import balance
from groundmill.release.audit.findings import Audit
from groundmill.release.audit.text_only import MAX_ADVANTAGE, Guesser
from groundmill.release.manifest import Manifest
from groundmill.release.recipe import Recipe
from groundmill.release.shards import Shard


class MixCheck:
    def __init__(self, manifest: Manifest, recipe: Recipe, audit: Audit) -> None:
        self._recipe, self._audit = recipe, audit
        self._has_caps = manifest.format_version > 1
        self._positives_over_negatives: Counter[str] = Counter()
        self._forms: dict[str, Counter[str]] = defaultdict(Counter)
        self._counts_by_is_one: Counter[bool] = Counter()
        self._samples_by_is_vqa: Counter[bool] = Counter()
        self._samples_by_episode: Counter[tuple[str, str]] = Counter()
        self._guessers = {"yes_no_none": Guesser(), "expression": Guesser(), "count": Guesser()}

    def add(self, shard: Shard) -> None:
        episodes = {scene.scene_id: scene.episode for scene in shard.scenes}
        by_frames_and_family: Counter[tuple[tuple[str, ...], str]] = Counter()
        for turn in shard.samples:
            self._forms[turn.template][turn.answer_form] += 1
            if key := balance.pairing_key(turn):
                self._positives_over_negatives[key] += -1 if balance.is_negative(turn) else 1
                # The wording says which pair of answers is on offer, so the guess is only between the two.
                # Expressions have no exact partners, and the others' fairness must not hide a shortcut in them.
                guesser = self._guessers["expression" if key == turn.template else "yes_no_none"]
                guesser.add(turn, "negative" if balance.is_negative(turn) else "positive")
            elif turn.answer_form != "text":
                by_frames_and_family[turn.frame_ids, turn.family] += 1
            if turn.answer_form == "count":
                self._counts_by_is_one[turn.answer == "1"] += 1
                self._guessers["count"].add(turn, turn.answer)
            if turn.turn == 0:
                self._samples_by_is_vqa[turn.answer_form == "text"] += 1
                self._samples_by_episode[turn.dataset, episodes.get(turn.scene_id, "")] += 1
        self._check_cap("questions_per_family", by_frames_and_family, self._recipe.caps.questions_per_family)

    def conclude(self) -> None:
        audit, caps = self._audit, self._recipe.caps
        for key, excess in self._positives_over_negatives.items():
            if excess:
                audit.record("balance", key, f"positives and negatives differ by {abs(excess)}")
        for template, forms in self._forms.items():
            ((form, most),) = forms.most_common(1)
            is_two_sided = len(forms) > 1 or template.endswith("_or_none")
            if is_two_sided and most > balance.MAX_FORM_SHARE * forms.total():
                audit.record("balance", template, f"{most / forms.total():.0%} of its answers have the form {form}")
        ones, vqa, by_dataset = self._counts_by_is_one, self._samples_by_is_vqa, Counter[str]()
        for (dataset, _), samples in self._samples_by_episode.items():
            by_dataset[dataset] += samples
        self._check_cap("samples_per_episode", self._samples_by_episode, caps.samples_per_episode)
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
