"""Finding the families: those shipped, and a workspace's own in its `qa_templates/` folder."""

import importlib
import runpy
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from groundmill.errors import BadInput, one_line
from groundmill.qa_templates.base import Proposal, Subject
from groundmill.qa_templates.wording import SHIPPED_WORDINGS, check_says, check_wording, expand
from groundmill.scoring.queries import Query

SHIPPED_NAMES = (
    *("category", "attribute", "position", "relation", "function", "task_role", "expression"),
    *("every_instance", "count", "spatial_yes_no", "existence", "attribute_existence"),
    *("free_space", "destination", "placement_3d", "part", "contact", "trajectory", "cross_view", "vqa"),
)


@dataclass(frozen=True)
class Family:
    propose: Callable[[Subject], Iterator[Proposal]]
    wordings: dict[str, list[str]]  # by template, which is FAMILY.NAME
    images: int | None = 1  # that each of its samples shows; None for any number


def _shipped(name: str) -> Family:
    module = importlib.import_module(f"{__package__}.{name}")
    wordings = {template: texts for template, texts in SHIPPED_WORDINGS.items() if template.startswith(f"{name}.")}
    return Family(module.propose, wordings, getattr(module, "IMAGES", 1))


FAMILIES = {name: _shipped(name) for name in SHIPPED_NAMES}


def families_of(workspace_folder: Path) -> dict[str, Family]:
    paths = sorted((workspace_folder / "qa_templates").glob("[!._]*.py"))
    # In a clone of groundmill itself, that folder is this one.
    own = [path for path in paths if path.resolve().parent != Path(__file__).resolve().parent]
    return FAMILIES | {path.stem: _users_own(path) for path in own}


def _users_own(path: Path) -> Family:
    if path.stem in FAMILIES or not path.stem.isidentifier():
        raise BadInput(f"{path}: a family's name must be a Python identifier, and not that of a shipped family.")
    try:
        module: Mapping[str, Any] = runpy.run_path(str(path))
        if missing := {"propose", "WORDINGS"} - module.keys():
            raise BadInput(f"it does not define {min(missing)}")
        wordings = {f"{path.stem}.{name}": expand(parts) for name, parts in module["WORDINGS"].items()}
        for texts in wordings.values():
            for text in texts:
                check_wording(text)
    except Exception as error:  # whatever the user's own code raises
        raise BadInput(f"{path} cannot be loaded as a question family: {one_line(error)}") from error

    own_propose, own_wordings = module["propose"], module["WORDINGS"]  # so that no more of it is sent to Ray's workers

    def propose(subject: Subject) -> Iterator[Proposal]:
        for key, query in own_propose(subject):
            if not isinstance(query, Query):
                raise TypeError("propose must yield a key of WORDINGS and a Query")
            if key in own_wordings:
                check_says(own_wordings[key], query)
            yield key, query

    return Family(propose, wordings, module.get("IMAGES", 1))
