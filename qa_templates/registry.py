"""Loading the families: those in this folder, and a workspace's own in its `qa_templates/` folder."""

import importlib
import runpy
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from groundmill.errors import BadInput, GroundmillError, one_line
from groundmill.qa_templates.base import Subject
from groundmill.qa_templates.options import in_drawn_order
from groundmill.qa_templates.wording import Template, shipped_wordings
from groundmill.scoring.asks import ASKS, Ask, Asks, ask_of, asks_defined_in
from groundmill.scoring.context import SceneView, Truth, Unknown
from groundmill.scoring.judge import length_cm
from groundmill.scoring.queries import Query

# A seed's questions depend on the order of the families. One that is not listed here comes after these.
_ORDER = (
    *("category", "attribute", "position", "relation", "function", "task_role", "expression"),
    *("every_instance", "count", "spatial_yes_no", "existence", "attribute_existence"),
    *("free_space", "destination", "placement_3d", "part", "contact", "trajectory", "cross_view", "vqa"),
)
# A release must be scored without the code of a family's own ask, from the objects that each turn cites.
_OWN_FORMS = ("point", "box", "points", "count", "yes_no", "point_or_none", "box_or_none", "choice", "length")
_LOCATED = ("point", "box", "points")


class Family:
    def __init__(self, name: str, module: Mapping[str, Any]) -> None:
        """It keeps no more of the module than it needs, since it is pickled to Ray's workers."""
        wordings = module.get("WORDINGS") or shipped_wordings(name)
        if not (wordings and "propose" in module):
            raise BadInput(f"it does not define {'propose' if wordings else 'WORDINGS'}")
        self.name, self._propose = name, module["propose"]
        self.instants: int = module.get("INSTANTS", 1)  # 2: one camera's frames at two instants, in either order
        if self.instants not in (1, 2) or (self.instants == 2 and module.get("IMAGES", 2) != 2):
            raise BadInput("INSTANTS is 1, or 2 for samples of two images")
        self.images: int | None = module.get("IMAGES", self.instants)  # of each sample; None for any number
        self.templates = {f"{name}.{key}": Template(parts) for key, parts in wordings.items()}
        self.own_asks = {ask.name: _guarded(ask, name) for ask in asks_defined_in(module)}

    def suits(self, view: SceneView) -> bool:
        return self.images in (None, len(view.frames)) and self.instants == view.instants

    def proposals(self, subject: Subject) -> list[tuple[str, Query, Ask]]:
        """Each with its template, and checked against that and its ask."""
        asks, found = {**ASKS, **self.own_asks}, {}
        try:
            for key, query in self._propose(subject):
                if not isinstance(query, Query):
                    raise TypeError("propose must yield a key of WORDINGS and a Query")
                if (template := f"{self.name}.{key}") not in self.templates:
                    raise ValueError(f"it proposed the template {template}, which has no wordings")
                query = in_drawn_order(query, subject.view)
                found[template, query] = ask = ask_of(query, asks)
                self.templates[template].check_says(ask, query)
        except Exception as error:  # it may be the user's own code
            raise _failure(self.name, subject.view, error) from error
        return [(template, query, ask) for (template, query), ask in found.items()]


def _failure(family: str, view: SceneView, error: Exception) -> GroundmillError:
    return GroundmillError(f"The family {family} failed on frame {view.frame.frame_id}: {one_line(error)}")


def _guarded(own: Any, family: str) -> Ask:
    """An instance of a family's own class of ask, whose mistakes stop a release with a message."""
    if getattr(own, "form", None) not in _OWN_FORMS or not set(own.needs) <= Query.model_fields.keys():
        raise BadInput(f"the ask {own.name} needs a `form` among {', '.join(_OWN_FORMS)}; `needs` lists Query's fields")

    class Guarded(own):
        def resolve(self, query: Query, view: SceneView) -> Truth | Unknown:
            try:
                truth = super().resolve(query, view)
                if not (isinstance(truth, Unknown) or (isinstance(truth, Truth) and _suits(self, truth))):
                    raise TypeError(f"resolve must return Unknown, or a Truth that suits the form {self.form}")
                answering = truth.objects if isinstance(truth, Truth) and self.shape in _LOCATED else ()
                if any(each.frame_id != view.frame.frame_id for each in answering):
                    raise TypeError("an answer's objects must be those of the last image")
            except Exception as error:
                raise _failure(family, view, error) from error
            return truth

    own()  # so that a missing `resolve` is found now
    return Guarded()


def _suits(ask: Ask, truth: Truth) -> bool:
    if truth.region is not None or truth.path:
        return False
    if ask.form == "choice":
        return bool(truth.text) or len(truth.objects) == 1
    if ask.form == "length":
        return length_cm(truth.text or "") > 0
    if truth.text not in (None, *(("yes", "no") * (ask.form == "yes_no"))):
        return False
    if ask.shape in ("point", "box"):
        return len(truth.objects) == 1 or (ask.may_decline and not truth.objects)
    return True


def _modules_in(folder: Path) -> list[Path]:
    return sorted(folder.glob("[!._]*.py"))


def _shipped() -> dict[str, Family]:
    names = dict.fromkeys((*_ORDER, *(path.stem for path in _modules_in(Path(__file__).parent))))
    modules = {name: vars(importlib.import_module(f"{__package__}.{name}")) for name in names}
    return {name: Family(name, module) for name, module in modules.items() if "propose" in module}


FAMILIES = _shipped()


def families_of(workspace_folder: Path) -> dict[str, Family]:
    """This runs the workspace's own modules."""
    families = dict(FAMILIES)
    for path in _modules_in(workspace_folder / "qa_templates"):
        if path.resolve().parent == Path(__file__).resolve().parent:  # the workspace is a clone of groundmill
            continue
        if path.stem in FAMILIES or not path.stem.isidentifier():
            raise BadInput(f"{path}: a family's name must be a Python identifier, and not that of a shipped family.")
        family = load_family(path)
        if taken := family.own_asks.keys() & asks_of(families.values()):
            raise BadInput(f"{path} cannot be loaded as a question family: there is already an ask named {min(taken)}")
        families[path.stem] = family
    return families


def load_family(path: Path) -> Family:
    try:
        return Family(path.stem, runpy.run_path(str(path)))
    except Exception as error:  # whatever the user's own code raises
        raise BadInput(f"{path} cannot be loaded as a question family: {one_line(error)}") from error


def asks_of(families: Iterable[Family]) -> Asks:
    return {**ASKS, **{name: ask for family in families for name, ask in family.own_asks.items()}}


def wordings_of(families: Iterable[Family]) -> dict[str, list[str]]:
    return {name: template.wordings for family in families for name, template in family.templates.items()}
