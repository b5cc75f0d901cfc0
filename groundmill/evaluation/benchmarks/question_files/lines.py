"""One line of a question file, checked and turned into a question."""

import functools
import re
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from pathlib import Path
from string import ascii_uppercase
from typing import Annotated, Any

import pydantic
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, FiniteFloat, TypeAdapter

from groundmill.evaluation.benchmark import Media, Question
from groundmill.evaluation.benchmarks.ace_suite import MetricName
from groundmill.evaluation.benchmarks.question_files import metrics
from groundmill.evaluation.benchmarks.question_files.media import ImageFile, VideoFile
from groundmill.evaluation.benchmarks.question_files.metrics import METRICS, Box3D, Reference
from groundmill.evaluation.replies import LARGEST_NUMBER, normalised
from groundmill.sources.files.base import FolderFiles, leads_outside
from groundmill.util.text_files import parse_json, read_text

DEFAULT_FRAMES = 32
_CHOICE_METRICS = ("multiple-choice", "frame-accuracy")


def _as_text(value: Any) -> Any:
    """A table's export writes 3 as 3.0."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return str(value) if isinstance(value, int | float) else value


def _ordered(box: list[float]) -> Box3D:
    if len(box) != 6 or any(low > high for low, high in zip(box[:3], box[3:], strict=True)):
        raise ValueError("a box is six numbers: the least x, y and z, then the greatest")
    return box[0], box[1], box[2], box[3], box[4], box[5]


def _object_number(name: str) -> int:
    if not (match := metrics.OBJECT_ID.fullmatch(name.strip("<>"))):
        raise ValueError("an object's id is like OBJ012")
    return int(match[1])


_Text = Annotated[str, BeforeValidator(_as_text), Field(min_length=1)]
_Label = Annotated[str, BeforeValidator(_as_text)]
_Box = Annotated[list[FiniteFloat], AfterValidator(_ordered)]
_ANSWERS: TypeAdapter[list[str]] = TypeAdapter(Annotated[list[_Text], Field(min_length=1)])
_TARGETS: TypeAdapter[Any] = TypeAdapter(list[_Box])
_OBJECTS: TypeAdapter[Any] = TypeAdapter(dict[Annotated[str, AfterValidator(_object_number)], _Box])


class _QuestionLine(BaseModel):
    # A misspelt "images" must not become a question without its images.
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    id: _Text
    question: _Text
    answer: Any
    options: Annotated[list[_Text], Field(max_length=len(ascii_uppercase))] = []
    images: list[_Text] = []
    video: str = ""
    frames: Annotated[int, Field(ge=1)] = DEFAULT_FRAMES
    subset: _Label = ""
    group: _Label = ""
    metric: MetricName | None = None
    answer_type: metrics.AnswerType | None = None
    objects: str = ""


class LineReader:
    """Raises ValueError or Unreadable. A file that many lines name is looked at once."""

    def __init__(self, folder: Path, default_metric: MetricName | None) -> None:
        self._files, self._default_metric = FolderFiles(folder), default_metric
        self._media, self._objects = functools.cache(self._open_media), functools.cache(self._read_objects)

    def question(self, fields: Any) -> Question:
        if not isinstance(fields, dict):
            raise ValueError("each line must be one JSON object")
        # A table's export writes an empty cell as null or NaN, which is unequal to itself.
        given = {key: value for key, value in fields.items() if value is not None and value == value}
        line = _validated(_QuestionLine.model_validate, given)
        truth = self._truth(line)
        media = [self._media(name, None) for name in line.images]
        media += [self._media(line.video, line.frames)] if line.video else []
        options = [f"{letter}. {option}" for letter, option in zip(ascii_uppercase, truth.options, strict=False)]
        instruction = metrics.LETTER_INSTRUCTION if options else METRICS[truth.metric].instruction
        prompt = "\n".join([line.question, *options, instruction]).rstrip()
        group = line.group or line.video or "|".join(line.images) or line.id
        return Question(line.id, line.subset, group, prompt, tuple(media), truth)

    def _truth(self, line: _QuestionLine) -> Reference:
        metric = line.metric or self._default_metric
        if metric is None:
            raise ValueError(f"metric is missing; it is one of {', '.join(METRICS)}")
        _check_fields(line, metric)
        if metric == "f1-3d":
            targets = tuple(_validated(_TARGETS.validate_python, line.answer, "answer"))
            return Reference(metric, line.question, targets=targets, objects=self._objects(line.objects))
        listed = line.answer if isinstance(line.answer, list) else [line.answer]
        answers, options = _validated(_ANSWERS.validate_python, listed, "answer"), _unlettered(line.options)
        if not all(map(normalised, answers)):
            raise ValueError("answer is blank, or only punctuation")
        if options:
            if not all(isinstance(answer, str | bool) for answer in listed):
                raise ValueError("answer is a number, which could be an option's place or its text: give the letter")
            answers = [_letter(answer, options, line.options) for answer in answers]
        if metric == "absolute-error" or line.answer_type in ("integer", "float"):
            answers = [_number(answer) for answer in answers]
        return Reference(metric, line.question, tuple(answers), options, line.answer_type)

    def _path(self, name: str) -> Path:
        if leads_outside(name):
            raise ValueError(f"{name} is not below the question file's folder; link its folder there")
        return self._files.local(name.replace("\\", "/"))

    def _open_media(self, name: str, frames: int | None) -> Media:
        media = ImageFile(self._path(name)) if frames is None else VideoFile(self._path(name), frames)
        media.check_header()
        return media

    def _read_objects(self, name: str) -> dict[int, Box3D]:
        return _validated(_OBJECTS.validate_python, parse_json(read_text(self._path(name)), name), name)


def _validated(validate: Any, value: Any, *place: str) -> Any:
    try:
        return validate(value)
    except pydantic.ValidationError as error:
        problems = []
        for each in error.errors()[:3]:
            problem = each["msg"].removeprefix("Value error, ")
            if each["type"] == "extra_forbidden":
                problem = f"is not one of {', '.join(_QuestionLine.model_fields)}"
            problems.append(f"{'.'.join(map(str, (*place, *each['loc'])))}: {problem}")
        raise ValueError("; ".join(problems)) from None


def _check_fields(line: _QuestionLine, metric: MetricName) -> None:
    if metric in _CHOICE_METRICS and len(line.options) < 2:
        raise ValueError(f"{metric} needs at least two options")
    if line.options and metric not in (*_CHOICE_METRICS, "exact-match"):
        raise ValueError(f"{metric} takes no options")
    if metric == "frame-accuracy" and not line.group:
        raise ValueError("frame-accuracy needs a group, which names the question's frame")
    for field, owner in (("answer_type", "typed-match"), ("objects", "f1-3d")):
        if bool(getattr(line, field)) != (metric == owner):
            raise ValueError(f"{metric} {'needs' if metric == owner else 'takes no'} {field}")


def _unlettered(options: list[str]) -> tuple[str, ...]:
    """Many benchmarks publish their options as "A. left", "B. right"."""
    found = [
        re.fullmatch(rf"\(?{x}[.):]\s*(.+)", text, re.S) for x, text in zip(ascii_uppercase, options, strict=False)
    ]
    return tuple(match[1] for match in found if match) if all(found) else tuple(options)


def _letter(answer: str, options: tuple[str, ...], as_written: list[str]) -> str:
    letters, wanted = list(ascii_uppercase[: len(options)]), normalised(answer)
    if wanted.upper() in letters:
        return wanted.upper()
    same = [x for x, *texts in zip(letters, options, as_written, strict=True) if wanted in map(normalised, texts)]
    if len(same) != 1:
        raise ValueError(f"answer {answer!r} is neither a letter from A to {letters[-1]} nor the text of one option")
    return same[0]


def _number(answer: str) -> str:
    with suppress(InvalidOperation):
        if Decimal(answer).copy_abs() <= LARGEST_NUMBER:
            return str(Decimal(answer))
    raise ValueError(f"answer {answer!r} is not a plain number")
