"""`rename` and `block`, for a dataset's own labels."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from groundmill import names
from groundmill.annotators.decide.rejections import set_aside
from groundmill.records.labels import Coverage, EpisodeLabels, SceneObject


def forms_of(label: str) -> tuple[str, str]:
    """A user may list `005_soup_can` as it is written, or as "soup can"."""
    return names.canonical(label), names.canonical(names.spoken(label))


class Renaming:
    def __init__(self, rename: Mapping[str, str]) -> None:
        self._olds: dict[str, set[str]] = defaultdict(set)  # by new name
        # A label that already is the new name, however spelt, joins it.
        spellings = {names.canonical(new): new for new in rename.values()}
        self._new = spellings | {names.canonical(old): spellings[names.canonical(new)] for old, new in rename.items()}
        for old in map(names.canonical, rename):
            self._olds[self._new[old]].add(old)

    def __call__(self, label: str) -> str:
        return next((self._new[form] for form in forms_of(label) if form in self._new), label)

    def apply(self, labels: EpisodeLabels) -> None:
        coverage = []
        for frame in labels.frames:
            rows = [row for row in labels.coverage if row.frame_id == frame.frame_id]
            objects = [each for each in labels.objects if each.frame_id == frame.frame_id]
            others = (replace(row, names=tuple(n for n in row.names if self(n) not in self._olds)) for row in rows)
            coverage += [*(row for row in others if row.names), *self._merged(frame.frame_id, rows, objects)]
        labels.coverage = coverage
        labels.objects = [
            replace(each, label=each.label and self(each.label), other_names=tuple(map(self, each.other_names)))
            for each in labels.objects
        ]

    def _merged(self, frame_id: str, rows: Sequence[Coverage], objects: Sequence[SceneObject]) -> Iterator[Coverage]:
        """That all handbags are labelled does not say that all bags are."""
        for new, olds in sorted(self._olds.items()):
            states = {name: row.state for row in rows for name in row.names if self(name) == new}
            shown = {each.label for each in objects if each.label and self(each.label) == new}
            stated = {form for name in states for form in forms_of(name)}
            is_swap = any(names.canonical(new) in forms_of(name) for row in rows for name in row.names)
            is_code = not (names.is_known(new) and any(map(names.is_known, olds)))
            means_the_same = names.canonical(new) in stated or (olds <= stated and (is_swap or is_code))
            is_vouched_for = means_the_same and shown <= states.keys()
            if is_vouched_for and "presumed" not in states.values():
                yield Coverage(frame_id, (new,), "complete" if shown else "absent", 1.0, "dataset")
            elif shown and shown <= states.keys():
                yield Coverage(frame_id, (new,), "presumed", 1.0, "dataset")


def apply_block(labels: EpisodeLabels, block: Collection[str], before: Sequence[SceneObject]) -> None:
    """No question is then about those names, not even whether there is one. `before` has the dataset's own names."""
    blocked, given = set(map(names.canonical, block)), {each.object_id: each.label for each in before}

    def is_blocked(*known_as: str | None) -> bool:
        return any(not blocked.isdisjoint(forms_of(name)) for name in known_as if name)

    def own_name(each: SceneObject) -> str | None:
        return given.get(each.object_id) if each.origin == "dataset" else None

    set_aside(labels, {o.object_id for o in labels.objects if o.kept and is_blocked(o.label, own_name(o))}, "blocked")
    rows = (replace(row, names=tuple(name for name in row.names if not is_blocked(name))) for row in labels.coverage)
    labels.coverage = [row for row in rows if row.names]
