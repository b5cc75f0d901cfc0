"""Grouping turns into samples, so that none can be answered from an earlier one."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa

from groundmill import names
from groundmill.lake.arrow import schema_of
from groundmill.records.turns import Turn
from groundmill.scoring.asks import Ask
from groundmill.scoring.context import SceneView
from groundmill.scoring.queries import Query
from groundmill.util.hashing import digest

_BITS = 63


def subjects_of(turn: Turn, query: Query, ask: Ask, view: SceneView) -> frozenset[str]:
    """What a turn gives away, or could be answered from. No two turns of a sample have one in common.

    Names count as well as objects, since "there are no cups" cites no object and settles "is there a mug?".
    """
    if turn.answer_form == "text":  # a dataset's own conversation stays as it is
        return frozenset()
    cited = [each for each in view.scene.objects if each.object_id in turn.object_ids]
    said = [each.name for each in query.referents()] + [each.name for each in query.options or ()]
    said += [each.label for each in cited]
    subjects = {f"object {each}" for one in cited for each in (one.object_id, one.parent_id) if each}
    subjects |= {f"name {names.head(name) or names.canonical(name)}" for name in said if name}
    # A dataset may label one thing twice, and two free spots may be the same.
    subjects |= {f"place {list(mark.box)}" for mark in query.marks()}
    subjects |= {f"place {turn.answer}"} if turn.answer.startswith("[") and turn.answer != "[]" else set()
    subjects |= {f"words {query.expression}"} if query.expression else set()
    subjects |= {f"form {ask.form}"} if ask.form in ("path", "spots") else set()  # two of them may overlap
    return frozenset(subjects | ({f"topic {ask.topic}"} if ask.topic else set()))


def as_bits(subjects_by_turn: Sequence[frozenset[str]]) -> list[int]:
    """For the turns about the same images. With more subjects than bits, a few are kept apart that need not be."""
    bit_of = {subject: 1 << number % _BITS for number, subject in enumerate(sorted(set().union(*subjects_by_turn)))}
    return [sum({bit_of[subject] for subject in subjects}) for subjects in subjects_by_turn]


def packed(turns: Iterable[tuple[int, int, int, bool]], max_turns: int) -> Iterator[tuple[int, int]]:
    """Puts each turn in the first sample that can take it, and yields its position and that of the sample's first.

    A turn is its pack, its position, its subjects as bits, and whether its pack stays whole. A pack's come together.
    """
    for _, pack in itertools.groupby(turns, key=lambda turn: turn[0]):
        unfilled: list[list[int]] = []  # each one's first position, subjects and number of turns
        for _, position, subjects, stays_whole in pack:
            for sample in unfilled:
                if not sample[1] & subjects:
                    break
            else:
                unfilled.append(sample := [position, 0, 0])
            sample[1] |= subjects
            sample[2] += 1
            if sample[2] == max_turns and not stays_whole:
                unfilled.remove(sample)
            yield position, sample[0]


def in_samples(turns: pa.Table) -> pa.Table:
    """Numbers the turns of each `sample`, which come together, and gives it an id that names its content."""
    sample_ids: list[str] = []
    numbers: list[int] = []
    columns = (turns[name].to_pylist() for name in ("sample", "frame_ids", "template", "query", "question", "answer"))
    for _, rows in itertools.groupby(zip(*columns, strict=True), key=lambda row: row[0]):
        content = [row[1:] for row in rows]
        sample_ids += [digest(content)] * len(content)
        numbers += range(len(content))
    stored = {name: turns[name] for name in schema_of(Turn).names}
    return pa.table(stored | {"sample_id": sample_ids, "turn": numbers}, schema=schema_of(Turn))
