"""Reading a letter, a number or a length out of a model's reply."""

import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from string import ascii_uppercase

_ANSWER_MARKER = re.compile(
    r"\b(?:answer|(?:correct|best) (?:option|choice))(?:\s+is\b\s*:?|[\"']?\s*:)|<answer>|\\boxed\{", re.IGNORECASE
)
# Not the 2 of "m2" or "m^2". A dash after a digit is a range, not a sign.
_NUMBER = re.compile(
    r"(?<![A-Za-z\d.^])(?<!\^\{)-?(?:\d{1,3}(?:,\d{3})+(?!\d)(?:\.\d+)?|\d+(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d{1,3})?"
)
LARGEST_NUMBER = Decimal("1e15")  # beyond it a reply is a loop of digits, and sums would overflow
_LEADING_LETTER = re.compile(r"\(?([A-Z])(?:[.):}]|[ \t]*\n| - )")
_CM_PER_UNIT = {"mm|millimet(?:re|er)": 0.1, "cm|centimet(?:re|er)": 1, "m|met(?:re|er)": 100, "inche?": 2.54}
_UNIT = "|".join(f"({unit})" for unit in _CM_PER_UNIT)
_LENGTH = re.compile(rf"({_NUMBER.pattern})\s*(?:{_UNIT})s?\b", re.IGNORECASE)
# Not the article of "A car", nor the pronoun.
_LONE_LETTER = re.compile(r"(?<![\w'-])(?![AI] (?!or\b|and\b|is\b|because\b)[a-z])([A-Z])(?![\w'-])")


def without_thinking(reply: str) -> str:
    """Thinking that was cut off leaves nothing."""
    return reply.rpartition("</think>")[2].partition("<think>")[0].strip()


def normalised(text: str) -> str:
    """Without case, extra spaces, or the punctuation and quotes around it."""
    words = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return words.lstrip("\"'`*( ").rstrip("\"'`*).!,;\u3002 ")


def final_answer(reply: str) -> tuple[str, bool]:
    """What follows the last "Answer:" or the like, or else the whole reply; and whether there was such a marker."""
    *before, text = _ANSWER_MARKER.split(without_thinking(reply).replace("**", ""))
    return text.partition("</answer>")[0].strip(), bool(before)


def read_number(reply: str) -> Decimal | None:
    """The first number of a marked answer, or else the last of the reply."""
    text, marked = final_answer(reply)
    if not (found := _NUMBER.findall(text.replace("\u2212", "-"))):
        return None
    number = Decimal(found[0 if marked else -1].replace(",", ""))
    return number if number.copy_abs() <= LARGEST_NUMBER else None


def read_length_cm(reply: str) -> float | None:
    """A number with no unit is in centimetres. None where the reply gives none, or several that differ."""
    text = final_answer(reply)[0]
    lengths_cm = {
        round(float(number.replace(",", "")) * scale, 3)
        for number, *units in _LENGTH.findall(text)
        for unit, scale in zip(units, _CM_PER_UNIT.values(), strict=True)
        if unit
    }
    numbers = _NUMBER.findall(text)
    if not lengths_cm and len(numbers) == 1:
        return float(numbers[0].replace(",", ""))
    return lengths_cm.pop() if len(lengths_cm) == 1 else None


def read_letter(reply: str, options: Sequence[str]) -> str | None:
    """None where the reply names no option, or several."""
    letters = list(ascii_uppercase[: len(options)])
    for text in (without_thinking(reply), final_answer(reply)[0]):
        if (said := normalised(text)).upper() in letters:
            return said.upper()
        same = [letter for letter, option in zip(letters, options, strict=True) if normalised(option) == said]
        if len(same) == 1:
            return same[0]
    # A line that starts with a letter chooses it, unless the reply is only the list of options again.
    leading = {match[1] for line in text.split("\n") if (match := _LEADING_LETTER.match(line + "\n"))}
    hedged = re.match(r"\(?[A-Z][.)]?\s*(?:,|/|or|and)\s*\(?[A-Z]\b", text)
    named = (leading if leading and not hedged else set(_LONE_LETTER.findall(text))) & set(letters)
    return named.pop() if len(named) == 1 else None
