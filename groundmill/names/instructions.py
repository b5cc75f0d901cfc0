"""What a plain pick-and-place instruction moves, and what it puts it in or on. Anything less plain is left unread."""

import functools
import re
from dataclasses import dataclass

from groundmill.names.lexicon import words_of

_TAKE = r"pick up|pick|take|grab|grasp|lift|get"
_PUT = r"put|place|move|set|drop|stack"
_ONTO = r"on top of|inside of|inside|into|onto|in|on"
_PATTERNS = (
    rf"(?:{_TAKE}) (?P<moved>.+?)(?: up)? (?:and then|and|then) (?:{_PUT}) it(?: down)? (?P<rest>.+)",
    rf"(?:{_PUT}) (?P<moved>.+?) (?P<rest>(?:{_ONTO}|to|next|near|close|behind|between|beside|under) .+)",
    # In "pick up the cup on the table", the table is where the cup starts.
    rf"(?:{_TAKE}) (?P<moved>.+?)(?: up)?(?: (?:from|on|in|off|out of) (?:(?!and |then ).)+)?",
)
# A phrase with one of these names a place beside an object, several objects, or more than one step.
_NOT_ONE_OBJECT = frozenset(
    """of in into inside on onto to from with and or then next near behind beside between under front side edge corner
    middle center centre top bottom left right all both two three each every other another it them not above below by
    over containing holding except but closest nearest furthest farthest at before after beneath underneath
    opposite against around along that which without position place upright order line row pile stack""".split()
)


@dataclass(frozen=True)
class ParsedInstruction:
    moved: str | None  # noun phrases, in lower case
    receiver: str | None  # None also where the place is only beside something
    says_where: bool = False  # it is to be put down


@functools.lru_cache(maxsize=4096)
def parse_instruction(instruction: str) -> ParsedInstruction:
    text = " ".join(words_of(instruction)).removeprefix("please ")
    if not (match := next(filter(None, (re.fullmatch(pattern, text) for pattern in _PATTERNS)), None)):
        return ParsedInstruction(None, None)
    onto = re.fullmatch(rf"(?:{_ONTO}) (.+?)(?: (?:which|that) is .*)?", match.groupdict().get("rest") or "")
    return ParsedInstruction(
        _one_object(match["moved"]), _one_object(onto[1]) if onto else None, "rest" in match.groupdict()
    )


def _one_object(phrase: str) -> str | None:
    return None if _NOT_ONE_OBJECT.intersection(phrase.split()) else phrase
