"""The task and the subtasks that are stored beside footage, in Robo-Dopamine's two JSON files."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from pydantic import AliasChoices, BaseModel, Field, TypeAdapter, ValidationError

from groundmill.errors import Unreadable, as_unreadable
from groundmill.sources.base import RawEpisode
from groundmill.sources.files.base import DatasetFiles

TASK_FILE = "task_instruction.json"
SUBTASKS_FILE = "annotated_keyframes.json"
_PLACEHOLDER = re.compile(r"\s*(sub[ _-]?task|step|segment)?[ _-]*\d*\s*", re.IGNORECASE)


class _Subtask(BaseModel):
    text: str | None = Field(default=None, validation_alias=AliasChoices("anotation", "annotation", "instruction"))
    start_frame_id: int = Field(ge=0)
    end_frame_id: int = Field(ge=0)  # exclusive


def instruction_paths(files: DatasetFiles, folder: str, *, alone_in_folder: bool) -> list[str]:
    """The task may be in any folder above. Frame numbers can only be meant for a folder's single episode."""
    here = PurePosixPath(folder)
    tasks = [path for each in (here, *here.parents) if files.exists(path := str(each / TASK_FILE))]
    subtasks = str(here / SUBTASKS_FILE)
    return tasks[:1] + ([subtasks] if alone_in_folder and files.exists(subtasks) else [])


def with_instructions(raw: RawEpisode, files: DatasetFiles, paths: Sequence[str]) -> RawEpisode:
    by_name = {PurePosixPath(path).name: path for path in paths}
    task_path, subtasks_path = by_name.get(TASK_FILE), by_name.get(SUBTASKS_FILE)
    wordings: list[str] | str = _parse(files, task_path, TypeAdapter(list[str] | str)) if task_path else []
    task = wordings if isinstance(wordings, str) else next(filter(str.strip, wordings), "")
    if not subtasks_path:
        return replace(raw, instructions=task)
    subtasks: list[_Subtask] = _parse(files, subtasks_path, TypeAdapter(list[_Subtask]))
    texts = [task] * len(raw.timestamps_s)
    for subtask in subtasks:
        # "subtask3" names no object, so the whole task says more.
        if subtask.text and not _PLACEHOLDER.fullmatch(subtask.text):
            for index in range(len(texts))[subtask.start_frame_id : subtask.end_frame_id]:
                texts[index] = subtask.text
    starts = sorted({frame for each in subtasks for frame in (each.start_frame_id, each.end_frame_id)})
    return replace(raw, instructions=texts, texts={"task": task, "subtask": texts}, subtask_starts=starts)


@as_unreadable()
def _parse(files: DatasetFiles, path: str, shape: TypeAdapter) -> Any:
    try:
        return shape.validate_python(files.json(path))
    except ValidationError as error:
        first = error.errors()[0]
        raise Unreadable(f"{path} is not understood at {'.'.join(map(str, first['loc']))}: {first['msg']}") from error
