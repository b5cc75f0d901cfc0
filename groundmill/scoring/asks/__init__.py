"""The kinds of question. Every `Ask` with a name, in any module of this folder, is in `ASKS`."""

import importlib
import pkgutil
from collections.abc import Mapping
from typing import Any

from groundmill.scoring.asks.base import Ask
from groundmill.scoring.asks.choice import MultipleChoice
from groundmill.scoring.context import SceneView, Truth, Unknown
from groundmill.scoring.queries import Query

Asks = Mapping[str, Ask]  # by name


def asks_defined_in(module: Mapping[str, Any]) -> list[type[Ask]]:
    """Not those that it imports, nor a base class without a name."""
    classes = (each for each in module.values() if isinstance(each, type) and issubclass(each, Ask))
    return [each for each in classes if each.__module__ == module["__name__"] and "name" in vars(each)]


ASKS: Asks = {
    ask.name: ask()
    for found in pkgutil.iter_modules(__path__)
    for ask in asks_defined_in(vars(importlib.import_module(f"{__name__}.{found.name}")))
}


def ask_of(query: Query, asks: Asks = ASKS) -> Ask:
    """Raises ValueError if there is none, or if the query does not suit it."""
    if not (ask := asks.get(query.ask)):
        raise ValueError(f"the ask {query.ask!r} is not one of {', '.join(asks)}")
    if query.options and ask.shape not in ("point", "box", "count", "yes_no", "choice"):
        raise ValueError(f"the ask {ask.name} takes no `options`")
    if query.refers and not ask.takes_referent:
        raise ValueError(f"the ask {ask.name} takes no description of an object")
    for field in ("where", "other", *ask.needs):
        if bool(getattr(query, field)) != (field in ask.needs):
            raise ValueError(f"the ask {ask.name} {'needs' if field in ask.needs else 'takes no'} `{field}`")
    if query.options:
        return MultipleChoice(ask)
    if ask.form == "choice":
        raise ValueError(f"the ask {ask.name} needs `options`")
    return ask


def resolve(query: Query, view: SceneView) -> Truth | Unknown:
    """For a query with a shipped ask."""
    return ask_of(query).truth(query, view)
