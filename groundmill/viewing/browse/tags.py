"""The tags that reject: `reject`, and `reject object`, `sample` or `frame`, each with `: why` after it or not."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from groundmill.lake.commits import Lake
from groundmill.lake.rejections import rejections_in_force
from groundmill.records.review import Rejection
from groundmill.review import rejecting
from groundmill.review.ids import Found, find

_TAG = re.compile(r"reject(?:[ _-]+(answer|sample|frame|object))?\s*(?::(.*))?", re.IGNORECASE | re.DOTALL)
# A tile or a label: its `tags`, and in `ids` what a tag could name, by kind. A plain `reject` names the first.
Tagged = Mapping[str, Any]


def tag_of(rejection: Rejection, *, names_kind: bool = False) -> str:
    return "reject" + f" {rejection.kind}" * names_kind + f": {rejection.reason}" * bool(rejection.reason)


def read_tags(tagged: Iterable[Tagged]) -> tuple[dict[str, str], set[str]]:
    """Why each id is rejected; and the tags that look like a rejection, but are none where they are."""
    reasons, misplaced = dict[str, str](), set[str]()
    for each in tagged:
        for tag in each["tags"]:
            match = _TAG.fullmatch(tag.strip())
            if match and (own := each["ids"].get((match[1] or next(iter(each["ids"]))).lower())):
                reasons[own] = reasons.get(own) or (match[2] or "").strip()
            elif tag.strip().lower().startswith("reject"):
                misplaced.add(tag)
    return reasons, misplaced


class TagFollower:
    """Makes the lake follow the changes of tags. What others reject or undo meanwhile is left as it is."""

    def __init__(
        self, lake: Lake, found: Mapping[str, Found | None], by: str | None, at_first: Iterable[Tagged]
    ) -> None:
        self._lake, self._found, self._by = lake, found, by
        self._reasons, self._misplaced = read_tags(at_first)

    def follow(self, tagged: Iterable[Tagged]) -> Iterator[str]:
        """Yields a line for each change. After an error, the next call tries the rest again."""
        reasons, misplaced = read_tags(tagged)
        for tag in sorted(misplaced - self._misplaced):
            yield f"The tag {tag!r} rejects nothing there. Use reject, reject sample, reject frame or reject object."
        self._misplaced = misplaced
        if untagged := self._reasons.keys() - reasons.keys():
            standing = {each.rejected_id for each in rejections_in_force(self._lake)}
            undone = rejecting.undo(self._lake, sorted(untagged & standing), self._by)
            self._reasons = {key: why for key, why in self._reasons.items() if key in reasons}
            yield from (f"Undone: {each.kind} {each.rejected_id}: {each.subject}" for each in undone)
        by_reason = defaultdict(list)
        for key in sorted((reasons.keys() - self._reasons.keys()) & self._found.keys()):
            by_reason[reasons[key]].append(self._found[key] or find(self._lake, key))
        for why, found in by_reason.items():
            new = rejecting.reject(self._lake, found, why, self._by)
            self._reasons |= {each.id: why for each in found}
            yield from (f"Rejected: {each.kind} {each.rejected_id}: {each.subject}" for each in new)
