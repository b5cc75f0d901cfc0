import json
import lzma
from pathlib import Path

import pytest

from groundmill import names
from groundmill.annotators.vocabulary import instruction_nouns
from groundmill.errors import BadInput
from groundmill.names import wordnet_build

FIRST_KEYS = "synonyms kinds broad vague background robot hand mass pairs can_be_absent".split()


@pytest.mark.parametrize(
    ("raw", "expected"),
    [
        ("Banana.", "banana"),
        ("  The  Cups ", "cup"),
        ("knives", "knife"),
        ("strawberries", "strawberry"),
        ("scissors", "scissors"),
        ("glasses", "glasses"),
        ("dining table", "table"),
        ("Paper Cups", "paper cup"),
        ("Pringles", "pringles"),
        ("...", ""),
    ],
)
def test_canonical_names(raw, expected):
    assert names.canonical(raw) == expected
    assert names.canonical(expected) == expected


@pytest.mark.parametrize(
    ("a", "b", "interchangeable", "confusable"),
    [
        ("cup", "mug", True, True),
        ("pot", "pan", True, True),
        ("banana", "fruit", True, True),
        ("paper cup", "mug", True, True),
        ("apple", "orange", False, True),
        ("banana", "plate", False, False),
        ("Wine_Glass", "cup_(vessel)", True, True),
        ("gong", "brass gong", True, True),
    ],
)
def test_how_close_two_names_are(a, b, interchangeable, confusable):
    for x, y in ((a, b), (b, a)):
        assert (names.interchangeable(x, y), names.confusable(x, y)) == (interchangeable, confusable)


def test_the_lexicon_agrees_with_itself():
    assert {*names.CAN_BE_ABSENT, *names.SHIPPED.content["mass"], *names.SHIPPED.content["pairs"]} <= names.THINGS
    assert [name for name in names.KNOWN if names.canonical(name) != name] == []


@pytest.mark.parametrize(
    ("instruction", "expected"),
    [
        ("put the banana on the plate", [("banana", ""), ("plate", "")]),
        ("Pick up the yellow bottle.", [("bottle", "yellow")]),
        ("put corn in pot which is in sink distractors", [("corn", ""), ("pot", ""), ("sink", "")]),
        ("Move blue cloth to front of cans.", [("cloth", "blue"), ("can", "")]),
        ("Pick the orange cube and place it by the orange", [("cube", "orange"), ("orange", "")]),
        ("Take the fish piece and strike the gong gently", [("fish", ""), ("gong", "")]),
        ("brush the shelf", [("shelf", "")]),
        ("stack the red one on the left", []),
        ("", []),
    ],
)
def test_instruction_nouns(instruction, expected):
    assert instruction_nouns(instruction) == expected


def test_ids_and_phrases_are_not_asked_about():
    labels = ["025_mug", "orange_(fruit)", "obj_000005", "17", "_background_", "unidentified", "the man in red"]
    assert [label for label in labels if names.is_a_name(label)] == ["025_mug", "orange_(fruit)"]


@pytest.mark.parametrize(
    ("a", "b", "may_be_called", "related"),
    [
        ("025_mug", "cup", True, True),
        ("banana", "fruit", True, True),
        ("cab_(taxi)", "car", True, True),
        ("zebra", "animal", True, True),
        ("woman", "people", True, True),
        ("tvmonitor", "tv", True, True),
        ("fireplug", "fire hydrant", True, True),
        ("bull", "cow", True, True),
        ("armchair", "couch", True, True),
        ("bat_(animal)", "mammal", True, True),
        ("mouse_(animal_rodent)", "animal", True, True),
        ("mouse_(computer_equipment)", "animal", False, True),
        ("dog", "person", False, True),
        ("hot dog", "dog", False, True),
        ("toilet", "can", False, True),
        ("skis", "snowboard", False, True),
        ("bicycle", "motorcycle", False, True),
        ("wheel", "cab_(taxi)", False, True),
        ("screen", "cellular_telephone", False, True),
        ("milk carton", "milk", False, True),
        ("clothing", "person", False, True),
        ("tie", "person", False, False),
        ("cat", "dog", False, False),
        ("fork", "spoon", False, False),
        ("train", "towel", False, False),
        ("orange_(fruit)", "banana", False, False),
    ],
)
def test_rivals_and_vetoes(a, b, may_be_called, related):
    for x, y in ((a, b), (b, a)):
        assert (names.may_be_called(x, y), names.related(x, y)) == (may_be_called, related)


def test_known_and_animate_names():
    known = ["giraffe", "brass gong", "traffic light", "035_power_drill", "pottedplant", "skis", "wine-glass"]
    unknown = ["obj_000005", "zorblax", "freedom", "small object", "unidentified", ""]
    assert list(filter(names.is_known, known + unknown)) == known
    animate = ["person", "children", "zebra", "hand", "paw", "bat_(animal)", "chicken_(animal)", "tiger"]
    inanimate = ["hot dog", "teddy bear", "mouse", "mug", "toaster", "pitcher", "robot arm", "sponge", "salmon_(food)"]
    assert list(filter(names.is_animate, animate + inanimate)) == animate


@pytest.mark.parametrize(
    ("label", "one", "many", "is_plural", "is_countable"),
    [
        ("tv", "a TV", "TVs", False, True),
        ("pottedplant", "a potted plant", "potted plants", False, True),
        ("person", "a person", "people", False, True),
        ("mouse_(computer_equipment)", "a computer mouse", "computer mice", False, True),
        ("sheep", "a sheep", "sheep", False, True),
        ("bus_(vehicle)", "a bus", "buses", False, True),
        ("wineglass", "a wine glass", "wine glasses", False, True),
        ("camera_lens", "a camera lens", "camera lenses", False, True),
        ("chest_of_drawers_(furniture)", "a chest of drawers", "chests of drawers", False, True),
        ("chicken_(animal)", "a live chicken", "live chickens", False, True),
        ("hourglass", "an hourglass", "hourglasses", False, True),
        ("iPod", "an iPod", "iPods", False, True),
        ("chocolate_milk", "chocolate milk", "chocolate milk", False, False),
        ("037_scissors", "a pair of scissors", "scissors", True, False),
        ("jean", "a pair of jeans", "jeans", True, False),
        ("crayons", "crayons", "crayons", True, False),
    ],
)
def test_grammar(label, one, many, is_plural, is_countable):
    for name in (label, names.spoken(label)):
        assert (names.with_article(name), names.plural(name)) == (one, many)
        assert (names.is_plural(name), names.is_countable(name)) == (is_plural, is_countable)


@pytest.mark.parametrize("label", ["<image>", 'the "big" <b>cup</b>', "{name}", "a|b", "(", "()", "-", " ", "", "杯子"])
def test_any_text_stays_as_written(label):
    assert names.spoken(label) == names.plural(label) == label
    assert names.with_article(label).endswith(label)
    assert not (names.related(label, "zebra") or names.may_be_called(label, "zebra"))


def test_an_older_lexicon_answers_as_it_did():
    with names.using({key: names.SHIPPED.content[key] for key in FIRST_KEYS}):
        assert (names.with_article("tv"), names.plural("tv"), names.spoken("jean")) == ("a tv", "tvs", "jean")
        assert names.is_countable("milk") and names.is_plural("camera lens") and names.is_a_name("unidentified")
        assert names.related("cup", "mug") and names.is_known("mug") and names.is_animate("hand")
        assert not (names.related("zebra", "animal") or names.may_be_called("taxi", "car") or names.is_known("zebra"))
    assert names.related("zebra", "animal")


def test_a_word_list_that_is_not_shipped_is_named():
    with names.using(names.SHIPPED.content | {"wordnet": "later.xz"}), pytest.raises(BadInput, match=r"later\.xz"):
        names.related("cup", "zebra")


def test_lvis_names_are_known_and_related_to_their_synonyms(shared_data):
    categories = json.loads((shared_data / "labelled/lvis-val/lvis_val_100.json").read_text())["categories"]
    assert all(names.is_a_name(each["name"]) for each in categories)
    assert sum(names.is_known(each["name"]) for each in categories) > 0.99 * len(categories)
    pairs = [(each["name"], other) for each in categories for other in each["synonyms"] if other != each["name"]]
    assert sum(names.related(*pair) for pair in pairs) > 0.95 * len(pairs) > 400


def test_the_shipped_extract_is_what_the_script_builds():
    source = Path("/usr/share/wordnet")
    if not (source / "data.noun").exists():
        pytest.skip("needs Debian's wordnet-base")
    shipped = Path(names.__file__).with_name(names.SHIPPED.content["wordnet"])
    assert lzma.decompress(shipped.read_bytes()).decode().split("\n") == wordnet_build.extract(source).split("\n")
