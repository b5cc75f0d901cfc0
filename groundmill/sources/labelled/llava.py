"""General questions and answers, in JSON or JSON lines: LLaVA's `conversations`, or chat `messages`."""

import itertools
import re
from collections.abc import Sequence

import numpy as np

from groundmill.errors import BadInput, Unreadable
from groundmill.imaging.frame_encoding import as_jpeg
from groundmill.settings.schema import DatasetSettings
from groundmill.sources.base import LabelledExample, LabelledPicture
from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.files.rows import JSON_SUFFIXES
from groundmill.sources.files.video import VIDEO_SUFFIXES, VideoStretch
from groundmill.sources.labelled import label_files
from groundmill.sources.labelled.indexed import IndexedReader, Tally, put_record
from groundmill.sources.labelled.label_files import Row, as_text, candidates, few_candidates, first_rows
from groundmill.sources.labelled.row_index import OpenIndex

Conversation = list[tuple[str, str]]

_ASKERS, _ANSWERERS = ("human", "user"), ("gpt", "assistant", "model")
_FILE_KEYS = ("image", "video", "image_url", "video_url", "url", "path")
FRAMES_PER_VIDEO = 8
MAX_VIDEO_SIDE_PX = 640  # at full size, eight frames would not fit in a training pack
_ANY_FPS = 30.0  # frames are found by their own times
_PROBED_RECORDS = 200  # a mix may start with records of text alone


class LlavaDataset(IndexedReader):
    format = "llava"

    def __init__(self, files: DatasetFiles, settings: DatasetSettings) -> None:
        paths = candidates(files, *JSON_SUFFIXES)
        if not (found := [path for path in paths if any(map(_turns, first_rows(files, path, _PROBED_RECORDS)))]):
            raise BadInput(f"{settings.path} has no JSON records with `conversations` or `messages`.")
        super().__init__(files, settings, found)

    @classmethod
    def recognises(cls, files: DatasetFiles, settings: DatasetSettings) -> bool:
        probed = few_candidates(files, *JSON_SUFFIXES)
        return any(_images(row) and _turns(row) for path in probed for row in first_rows(files, path, _PROBED_RECORDS))

    def _fill(self, rows: OpenIndex, tally: Tally) -> None:
        for record in (row for path in self.label_files for row in label_files.rows(self.files, path)):
            images, turns = _images(record), _turns(record)
            spoken = [turn for turn in turns if turn[0] not in ("system", "developer")]
            if (videos := _listed(record, "video")) and (videos != images or not all(map(_is_video, videos))):
                tally["Records about both images and a video, or about a video that is no file, left out"] += 1
            elif any(image.startswith("data:") for image in images):
                tally["Records whose images are inside the file, left out"] += 1
            elif not images:
                tally["Records of text alone, left out"] += 1
            elif not (conversation := _conversation(spoken)) or not all(images):
                tally["Records with no answered question or a blank image name, left out"] += 1
            else:
                put_record(rows, images, conversation)
                tally["Conversations cut short at a blank or misplaced turn"] += 2 * len(conversation) < len(spoken)
                tally["System prompts, left out"] += len(turns) - len(spoken)

    def _example(self, rows: OpenIndex, records: list[Conversation], paths: list[str]) -> LabelledExample:
        shown = [(path, time_s) for path in paths for time_s in self._instants_s(path)]
        cameras = ["image"] if len(shown) == 1 else [f"image_{number}" for number in range(1, len(shown) + 1)]
        pairs = zip(shown, cameras, strict=True)
        images = [LabelledPicture(path, camera=camera, timestamp_s=time_s) for (path, time_s), camera in pairs]
        return LabelledExample(images, [[(question, answer) for question, answer in turns] for turns in records])

    def encoded_pictures(self, episode: str, images: Sequence[LabelledPicture]) -> list[bytes]:
        return [self._video_frame(each) if _is_video(each.path) else self.files.read(each.path) for each in images]

    def _instants_s(self, path: str) -> list[float]:
        """A video is shown as the middles of equal stretches of it."""
        if not _is_video(path):
            return [0.0]
        times_s = VideoStretch(self.files, path, _ANY_FPS).frame_times_s()
        return [float(part[len(part) // 2]) for part in np.array_split(times_s, min(FRAMES_PER_VIDEO, len(times_s)))]

    def _video_frame(self, wanted: LabelledPicture) -> bytes:
        video = VideoStretch(self.files, wanted.path, _ANY_FPS)
        index = int((times_s := video.frame_times_s()).searchsorted(wanted.timestamp_s))
        if isinstance(image := video.pictures([index], times_s)[index], Unreadable):
            raise image
        image.thumbnail((MAX_VIDEO_SIDE_PX,) * 2)
        return as_jpeg(image)


def _is_video(path: str) -> bool:
    return path.lower().endswith(VIDEO_SUFFIXES)


def _images(record: Row) -> list[str]:
    return _listed(record, "image") or _listed(record, "video")


def _listed(record: Row, kind: str) -> list[str]:
    """The record's own list, or else what the parts of its messages name."""
    parts = [part for turn in _written_turns(record) for part in _parts(turn)]
    written = record.get(kind) or record.get(f"{kind}s") or [part for part in parts if _kind(part) == kind]
    return [_file_name(each) for each in (written if isinstance(written, list) else [written])]


def _file_name(written: object) -> str:
    if isinstance(written, dict):
        return next(filter(None, (_file_name(written.get(key)) for key in _FILE_KEYS)), "")
    return as_text(written).removeprefix("file://")


def _written_turns(record: Row) -> list[Row]:
    written = record.get("conversations") or record.get("messages") or record.get("conversation")
    return [turn if isinstance(turn, dict) else {} for turn in written] if isinstance(written, list) else []


def _parts(turn: Row) -> list[Row]:
    """A turn's content is a text, or a list of texts, images and videos."""
    content = turn.get("value", turn.get("content"))
    listed = content if isinstance(content, list) else [content]
    return [part if isinstance(part, dict) else {"text": part} for part in listed]


def _kind(part: Row) -> str:
    stated = as_text(part.get("type")) or next((key for key in ("image", "video") if part.get(key)), "text")
    return stated.removeprefix("input_").removesuffix("_url")


def _text(turn: Row) -> str:
    return "\n".join(filter(None, (as_text(part.get("text")) for part in _parts(turn))))


def _turns(record: Row) -> list[tuple[str, str]]:
    """Each speaker and text. What is not a turn has neither."""
    spoken: list[tuple[str, str]] = []
    for speaker, run in itertools.groupby(_written_turns(record), _speaker):
        # An image may have a message of its own, beside its question's.
        turns = list(run)
        worded = [turn for turn in turns if _text(turn) or all(_kind(part) == "text" for part in _parts(turn))]
        spoken += [(speaker, _text(turn)) for turn in worded or turns]
    return spoken if any(speaker for speaker, _ in spoken) else []


def _speaker(turn: Row) -> str:
    return as_text(turn.get("from") or turn.get("role")).lower()


def _conversation(turns: list[tuple[str, str]]) -> Conversation:
    """It ends at the first broken exchange, since later answers may lean on that one."""
    conversation = []
    for (asker, question), (answerer, answer) in zip(turns[::2], turns[1::2], strict=False):
        exchange = _without_placeholders(question), _without_placeholders(answer)
        if asker not in _ASKERS or answerer not in _ANSWERERS or not all(exchange):
            break
        if re.search("<bbox>(?!\\W*\\d)|<ref-object>", question + answer):  # ms-swift fills these in from another field
            break
        conversation.append(exchange)
    return conversation


def _without_placeholders(text: str) -> str:
    return re.sub(r"\s*(?:</?(?:image|video)>\s*)+", lambda gap: "\n" if "\n" in gap[0] else " ", text).strip()
