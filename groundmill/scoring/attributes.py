"""Whether an object has an attribute: yes, no, or None where people could disagree."""

from groundmill import names
from groundmill.names import affordances
from groundmill.records.labels import Looks, SceneObject
from groundmill.scoring.colours import MEASURED_COLOURS
from groundmill.scoring.context import View, once_a_view


def colour_words(text: str) -> set[str]:
    return {word.replace("gray", "grey") for word in names.words_of(text)} & set(affordances.table("colours"))


def sure_attributes(each: SceneObject, view: View) -> list[str]:
    return [word for word, has in attributes_of(each, view).items() if has]


def has_attribute(each: SceneObject, attribute: str, view: View) -> bool | None:
    return attributes_of(each, view).get(attribute)


@once_a_view
def attributes_of(each: SceneObject, view: View) -> dict[str, bool | None]:
    """It leaves out some that are unclear."""
    stated_colours = colour_words(" ".join(each.attributes))
    found = {colour: _has_colour(view.looks(each), stated_colours, colour) for colour in affordances.table("colours")}
    for group in affordances.table("appearances").values() if each.attributes else ():
        if stated := {group[value] for value in each.attributes if value in group}:
            for attribute in group.values():
                # A knife of wood and metal is neither a wooden knife nor not one.
                found.setdefault(attribute, False if attribute not in stated else len(stated) == 1 or None)
    return found


def _has_colour(looks: Looks, stated: set[str], colour: str) -> bool | None:
    if stated:
        could_be = stated.union(*(affordances.table("colours")[word] for word in stated))
        return False if colour not in could_be else stated == {colour} or None
    if looks.colour == colour:
        return True
    return (
        False
        if looks.possible_colours and colour in MEASURED_COLOURS and colour not in looks.possible_colours
        else None
    )
