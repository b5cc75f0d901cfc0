"""The backends, one file each, and the registry that finds them by name.

Settings are checked against these files, so they import torch and transformers only inside their functions.
"""

import functools
import importlib
import pkgutil

from groundmill.annotators.interfaces import Backend
from groundmill.errors import BadInput


@functools.cache
def registered() -> dict[tuple[str, str], type[Backend]]:
    """By stage and name: every class in this folder that declares a name."""
    found = {}
    for file in pkgutil.iter_modules(__path__):
        if not file.name.startswith("_"):
            for each in vars(importlib.import_module(f"{__name__}.{file.name}")).values():
                if isinstance(each, type) and issubclass(each, Backend) and "name" in vars(each):
                    found[each.stage, each.name] = each
    return found


def backend_class(stage: str, name: str) -> type[Backend]:
    """`name` is a registered one, or a user's `module:Class`."""
    if ":" not in name:
        if (stage, name) not in registered():
            known = ", ".join(sorted(each for of_stage, each in registered() if of_stage == stage))
            raise BadInput(f"stages.{stage}.backend: {name!r} is not one of {known}, nor a `module:Class`.")
        return registered()[stage, name]
    try:
        found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise BadInput(f"stages.{stage}.backend: {name!r} cannot be imported ({error}).") from error
    if not (isinstance(found, type) and issubclass(found, Backend) and found.stage == stage):
        raise BadInput(f"stages.{stage}.backend: {name!r} is not a subclass of that stage's backend class.")
    return found
