"""One merge, and the folder that it fills."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from groundmill.errors import BadInput
from groundmill.models.refs import ModelRef
from groundmill.settings.training import MergeMethod, MergeSettings

RECORD_FILE, DRAFT = "merge.json", ".merge-draft"


@dataclass(frozen=True)
class Merge:
    base: ModelRef
    experts: Sequence[ModelRef]
    method: MergeMethod
    settings: MergeSettings
    folder: Path  # it appears whole

    def record(self) -> dict[str, Any]:
        return {
            "method": self.method,
            **self.settings.of_method(self.method),
            "base": str(self.base),
            "experts": list(map(str, self.experts)),
        }


def check_destination(folder: Path) -> None:
    if folder.exists() and not (folder.is_dir() and all(each.name == DRAFT for each in folder.iterdir())):
        raise BadInput(f"{folder} is not an empty folder: remove it, or choose another with --out.")
