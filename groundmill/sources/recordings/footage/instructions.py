"""The task and the subtasks that lie beside footage, in Robo-Dopamine's two JSON files."""

import re
from dataclasses import dataclass, replace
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


@dataclass(frozen=True)
class InstructionFiles:
    task: str | None
    subtasks: str | None

    @classmethod
    def near(cls, files: DatasetFiles, folder: str, *, alone_in_folder: bool) -> "InstructionFiles":
        """The task may be in any folder above. Frame numbers can only be meant for a folder's single episode."""
        here = PurePosixPath(folder)
        task = next(filter(files.exists, (str(each / TASK_FILE) for each in (here, *here.parents))), None)
        subtasks = str(here / SUBTASKS_FILE)
        return cls(task, subtasks if alone_in_folder and files.exists(subtasks) else None)

    @property
    def paths(self) -> list[str]:
        return [path for path in (self.task, self.subtasks) if path]

    def added_to(self, raw: RawEpisode, files: DatasetFiles) -> RawEpisode:
        wordings: list[str] | str = _parse(files, self.task, TypeAdapter(list[str] | str)) if self.task else []
        task = wordings if isinstance(wordings, str) else next(filter(str.strip, wordings), "")
        if not self.subtasks:
            return replace(raw, instructions=task)
        subtasks: list[_Subtask] = _parse(files, self.subtasks, TypeAdapter(list[_Subtask]))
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
