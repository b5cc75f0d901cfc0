"""Which answers people have rejected: by themselves, in a sample, or with a frame that they show."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from groundmill import names
from groundmill.annotators.decide.consensus import SAME_OBJECT_IOU
from groundmill.annotators.decide.name_lists import forms_of
from groundmill.annotators.decide.naming import renames_of
from groundmill.lake.commits import Lake
from groundmill.lake.rejections import rejections_in_force
from groundmill.lake.releases import shard_paths
from groundmill.records.geometry import as_box, iou
from groundmill.records.labels import Scene
from groundmill.records.review import REJECTED as REJECTED
from groundmill.records.review import Rejection
from groundmill.settings.schema import Settings

# The frame settles its task, which the user may reword. A dataset may number its conversations anew.
_INCIDENTAL_FIELDS = {"task", "said_at"}


class Question(Protocol):
    @property
    def frame_ids(self) -> tuple[str, ...]: ...

    @property
    def query(self) -> str: ...


class RejectedAnswers:
    def __init__(self, rejections: Iterable[Rejection] = (), settings: Settings | None = None) -> None:
        """With `settings`, a question stays rejected when a name in it is renamed."""
        self._of_frame: dict[str, Rejection] = {}
        self._of_images: dict[tuple[str, ...], list[tuple[dict[str, Any], Rejection]]] = defaultdict(list)
        for each in rejections:
            if each.kind == "frame":
                self._of_frame[each.frame_ids[0]] = each
            elif each.query:
                self._of_images[each.frame_ids].append((json.loads(each.query), each))
        self._renames = {d.name: renames_of(settings.decide_for(d.name)) for d in settings.datasets} if settings else {}
        self.frame_ids = frozenset(self._of_frame)  # those that are rejected whole
        self.concerned_ids = self.frame_ids | {shown[-1] for shown in self._of_images}
        self._concerned = pa.array(self.concerned_ids, pa.string())

    @classmethod
    def of(cls, lake: Lake, settings: Settings) -> Self:
        return cls(rejections_in_force(lake), settings)

    def rejection_of(self, frame_ids: Sequence[str], query: str) -> Rejection | None:
        if frame_id := next((each for each in frame_ids if each in self._of_frame), None):
            return self._of_frame[frame_id]
        for rejected, each in self._of_images.get(tuple(frame_ids), ()):
            asked = json.loads(query)
            if _is_same(rejected, asked, self._renames.get(each.dataset, {})) or _follows_on(rejected, asked):
                return each
        return None

    def covers(self, question: Question) -> bool:
        return self.rejection_of(question.frame_ids, question.query) is not None

    def without_frames(self, scenes: Iterable[Scene]) -> list[Scene]:
        """For showing them: the rejected frames are gone, and nothing else is changed."""
        return [replace(s, frames=tuple(f for f in s.frames if f.frame_id not in self.frame_ids)) for s in scenes]

    def mask(self, turns: pa.Table) -> NDArray[np.bool_]:
        """`covers`, for each row."""
        is_rejected = np.zeros(len(turns), bool)
        if len(self._concerned) and len(turns):
            shown = turns["frame_ids"].combine_chunks()
            rows = pc.unique(pc.list_parent_indices(shown).filter(pc.is_in(pc.list_flatten(shown), self._concerned)))
            questions = turns.select(["frame_ids", "query"]).take(rows).to_pylist()
            is_rejected[rows.to_numpy()] = [self.rejection_of(**each) is not None for each in questions]
        return is_rejected


def count_rejected_in(release: Path, rejections: Sequence[Rejection], settings: Settings | None) -> int:
    """A published release's answers that are rejected, or that cite a rejected object."""
    answers, count = RejectedAnswers(rejections, settings), 0
    objects = pa.array([each.rejected_id for each in rejections if each.kind == "object"], pa.string())
    for path in shard_paths(release, "samples") if rejections else ():
        turns = pq.read_table(path, columns=["frame_ids", "query", "object_ids"])
        is_rejected, cited = answers.mask(turns), turns["object_ids"].combine_chunks()
        is_rejected[pc.list_parent_indices(cited).filter(pc.is_in(pc.list_flatten(cited), objects)).to_numpy()] = True
        count += int(is_rejected.sum())
    return count


def _is_same(rejected: Any, asked: Any, renames: Mapping[str, str], field: str = "") -> bool:
    """Two queries, or their values of one field."""
    if isinstance(rejected, dict) and isinstance(asked, dict):
        fields = (rejected.keys() | asked.keys()) - _INCIDENTAL_FIELDS
        return all(_is_same(rejected.get(each), asked.get(each), renames, each) for each in fields)
    if field == "box":  # another model draws it a little otherwise
        return rejected == asked or iou(as_box(rejected), as_box(asked)) >= SAME_OBJECT_IOU
    if field == "options" and rejected and asked:  # another seed draws others, of the same sort
        return any("mark" in each for each in rejected) == any("mark" in each for each in asked)
    if field == "name" and rejected and asked:
        return names.canonical(asked) in (names.canonical(rejected), *map(renames.get, forms_of(rejected)))
    return bool(rejected == asked)


def _follows_on(rejected: dict[str, Any], asked: dict[str, Any]) -> bool:
    """A later turn of a dataset's conversation may lean on the rejected one: "and what colour is it?"."""
    first, second = rejected.get("said_at"), asked.get("said_at")
    return bool(first and second and first[0] == second[0] and first[1] < second[1])
