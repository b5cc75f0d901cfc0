"""What a release is made of, by family, dataset and domain, beside the shares that its recipe asks for."""

from collections import Counter
from collections.abc import Sequence
from typing import get_args

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from groundmill.release.recipe import By, Recipe

# Rounding to whole answers, pairs and conversations leaves a share a little off.
TOLERANCE, TOLERANCE_ANSWERS = 0.03, 3


class MixRow(BaseModel):
    by: By
    name: str
    answers: int
    in_validation: int
    share: float
    asked_share: float | None = None
    short_by: int = 0  # the answers that it lacks for its asked share of a release of this size

    def shortfall(self) -> str:
        held = f"The {self.by} {self.name} has {self.share:.1%} of the answers"
        return f"{held}, and the recipe asks for {self.asked_share:.1%}: it is {self.short_by:,} short."


HEADER = ("By", "Name", "Answers", "In validation", "Share", "Asked for", "Short by")


def table_of(mix: Sequence[MixRow]) -> list[tuple[str, ...]]:
    """Its rows, under `HEADER`."""
    return [
        (
            *(row.by, row.name, f"{row.answers:,}", f"{row.in_validation:,}", f"{row.share:.1%}"),
            *(f"{row.asked_share:.1%}" if row.asked_share else "", f"{row.short_by:,}" if row.short_by else ""),
        )
        for row in mix
    ]


class MixTally:
    def __init__(self) -> None:
        self._answers: Counter[tuple[str, str, str]] = Counter()  # by `By`, name and split

    def add(self, turns: pa.Table) -> None:
        """They have a `domain`."""
        for by in get_args(By):
            for row in turns.group_by([by, "split"]).aggregate([([], "count_all")]).to_pylist():
                self._answers[by, row[by], row["split"]] += row["count_all"]

    def rows(self, recipe: Recipe) -> list[MixRow]:
        shares, rows = recipe.shares, list[MixRow]()
        for by, asked in shares.by_dimension().items():
            answers = Counter(dict.fromkeys(asked, 0))
            for (each_by, name, _), count in self._answers.items():
                answers.update({name: count} if each_by == by else {})
            for name, count in sorted(answers.items(), key=lambda item: (-item[1], item[0])):
                wanted = asked.get(name, 0) * answers.total()
                rows.append(
                    MixRow(
                        by=by,
                        name=name,
                        answers=count,
                        in_validation=self._answers[by, name, "validation"],
                        share=round(count / max(answers.total(), 1), 4),
                        asked_share=asked.get(name),
                        short_by=round(wanted - count) if count < (1 - TOLERANCE) * wanted - TOLERANCE_ANSWERS else 0,
                    )
                )
        return rows


def with_domains(turns: pa.Table, scenes: pa.Table) -> pa.Table:
    if "domain" not in scenes.column_names:  # format 1
        return turns.append_column("domain", pa.repeat("", len(turns)))
    rows = pc.index_in(turns["scene_id"], scenes["scene_id"].combine_chunks())
    return turns.append_column("domain", scenes["domain"].take(rows).fill_null(""))
