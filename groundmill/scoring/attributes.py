"""Whether an object has an attribute: yes, no, or None where people could disagree."""

from groundmill import names
from groundmill.names import affordances
from groundmill.records import SceneObject
from groundmill.scoring.colours import MEASURED_COLOURS
from groundmill.scoring.view import View


def colour_words(text: str) -> set[str]:
    return {word.replace("gray", "grey") for word in names.words_of(text)} & set(affordances.table("colours"))


def sure_attributes(each: SceneObject, view: View) -> list[str]:
    return [word for word in affordances.attributes() if has_attribute(each, word, view)]


def has_attribute(each: SceneObject, attribute: str, view: View) -> bool | None:
    if attribute in affordances.table("colours"):
        return _has_colour(each, attribute, view)
    for group in affordances.table("appearances").values():
        stated = {group[value] for value in each.attributes if value in group}
        if stated and attribute in group.values():
            # A knife of wood and metal is neither a wooden knife nor not one.
            return False if attribute not in stated else len(stated) == 1 or None
    return None


def _has_colour(each: SceneObject, colour: str, view: View) -> bool | None:
    if stated := colour_words(" ".join(each.attributes)):
        could_be = stated.union(*(affordances.table("colours")[word] for word in stated))
        return False if colour not in could_be else stated == {colour} or None
    looks = view.looks(each)
    if looks.colour == colour:
        return True
    return False if looks.possible_colours and colour in set(MEASURED_COLOURS) - set(looks.possible_colours) else None
