"""What every group of settings has in common."""

import re
from typing import Annotated, Any, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, StringConstraints, ValidationInfo, model_validator

FROM_A_FILE = "from a file"  # a validation context
_ONE_TEXT = re.compile(r"^-|[\[{\"]")  # an option, a pattern or JSON, whose commas are its own


class WrittenNumber:
    """A number from YAML that remembers its spelling, since only its setting knows whether `1.10` is a text."""

    written: str


def as_written(value: Any) -> Any:
    return value.written if isinstance(value, WrittenNumber) else value


def one_is_a_list(value: Any) -> Any:
    """And `monitor, keyboard` is a list of two."""
    if isinstance(value, str) and "," in value and not _ONE_TEXT.search(value):
        return [part.strip() for part in value.split(",") if part.strip()]
    return [value] if isinstance(value, str | int | float) else value


Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1), BeforeValidator(as_written)]
Texts = Annotated[tuple[Text, ...], BeforeValidator(one_is_a_list)]


class StrictModel(BaseModel):
    """Refuses unknown keys, so that a typing mistake is never silently ignored."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _read_nulls_and_numbers(cls, values: Any, info: ValidationInfo) -> Any:
        if not isinstance(values, dict):
            return values
        read = dict(values)
        for key, field in cls.model_fields.items():
            if field.annotation is str and key in values:
                read[key] = as_written(values[key])
            if values.get(key, "") is not None or field.default is None or type(None) in get_args(field.annotation):
                continue
            # In `on_release: null` the default may be the opposite of what was meant.
            if info.context == FROM_A_FILE and isinstance(field.default, str | int | float) and field.default != "":
                raise ValueError(f"{key} cannot be null or blank: give it a value, or leave it out for the default")
            del read[key]  # YAML reads a section whose entries are all commented out as null
        return read
