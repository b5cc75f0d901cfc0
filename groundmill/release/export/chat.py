"""Conversations for LLaMA-Factory, ms-swift, TRL, and Qwen-VL's and LLaVA's own training code."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from groundmill.records.turns import Turn
from groundmill.release.export.batches import ExportBatch, Exporter, Row, append_json_lines, move_into_list
from groundmill.release.manifest import Manifest

# Every model has tokens of its own (<|im_end|>, <think>, <eos>, <IMG_CONTEXT>), so all that is shaped like one counts,
# but for everyday HTML. <s>, <img> and <code> are tokens somewhere.
_TOKEN = re.compile(r"<(?!/?(?:a|b|i|u|p|br|em|strong|div|span|script)/?>)(/?[A-Za-z_|\uff5c][^<>\s]*)>")
_TEMPLATE_SLOT = re.compile(r"\{\{(idx|ROUND[01])\}\}")  # LLaMA-Factory and ms-swift fill these in after the question


def as_text(text: str) -> str:
    """No trainer or tokenizer has an escape for its tokens, so their brackets become look-alikes."""
    return _TEMPLATE_SLOT.sub(r"{ {\1} }", _TOKEN.sub("\u2039\\1\u203a", text))


def _messages(turns: Sequence[Turn]) -> list[Row]:
    return [
        {"role": role, "content": as_text(text)}
        for turn in turns
        for role, text in (("user", turn.question), ("assistant", turn.answer))
    ]


class _JsonLines(Exporter):
    def image_path(self, relative: Path) -> str:
        return relative.as_posix()

    def conversation(self, messages: list[Row], images: list[str]) -> Row:
        messages[0]["content"] = "<image>" * len(images) + messages[0]["content"]
        return {"messages": messages, "images": images}

    def write(self, split: str, rows: list[Row]) -> None:
        append_json_lines(self.draft / f"{split}.jsonl", rows)

    def add(self, batch: ExportBatch) -> None:
        folder = Path("images", batch.shard_name)
        paths = {key: self.image_path(folder / name) for key, name in batch.write_images(self.draft / folder).items()}
        rows = [
            batch.about(turns) | self.conversation(_messages(turns), [paths[key] for key in turns[0].frame_ids])
            for turns in batch.samples
        ]
        self.write(batch.split, rows)


class MsSwift(_JsonLines):
    def image_path(self, relative: Path) -> str:
        return str(self.out / relative)  # it would look for a relative one in the current folder


class LlamaFactory(_JsonLines):
    def finish(self, splits: list[str]) -> None:
        layout = {
            "formatting": "sharegpt",
            "columns": {"messages": "messages", "images": "images"},
            "tags": {"role_tag": "role", "content_tag": "content", "user_tag": "user", "assistant_tag": "assistant"},
        }
        datasets = {f"groundmill_{split}": {"file_name": f"{split}.jsonl"} | layout for split in splits}
        (self.draft / "dataset_info.json").write_text(json.dumps(datasets, indent=1) + "\n")


def _from_and_value(messages: list[Row], images: list[str]) -> list[Row]:
    said = [{"from": "human" if each["role"] == "user" else "gpt", "value": each["content"]} for each in messages]
    said[0]["value"] = "<image>\n" * len(images) + said[0]["value"]
    return said


class QwenVl(_JsonLines):
    convention = "json_1000"

    def conversation(self, messages: list[Row], images: list[str]) -> Row:
        return {"image": images, "conversations": _from_and_value(messages, images)}


class Llava(_JsonLines):
    """LLaVA-1.5 fails on a list of images and LLaVA-NeXT takes one, so those samples have a file of their own."""

    convention = "xy_unit_square"

    def conversation(self, messages: list[Row], images: list[str]) -> Row:
        return {"image": images if images[1:] else images[0], "conversations": _from_and_value(messages, images)}

    def write(self, split: str, rows: list[Row]) -> None:
        for name, kind in ((split, str), (f"{split}-multi-image", list)):
            if own := [{"id": row["sample_id"]} | row for row in rows if isinstance(row["image"], kind)]:
                append_json_lines(self.draft / f"{name}.part", own)

    def finish(self, splits: list[str]) -> None:
        for part in sorted(self.draft.glob("*.part")):
            with part.with_suffix(".json").open("w", encoding="ascii") as file:
                move_into_list(part, file)


_PART = pa.struct([("type", pa.string()), ("text", pa.string())])
_MESSAGE = pa.struct([("role", pa.string()), ("content", pa.list_(_PART))])
_TRL_SCHEMA = pa.schema(
    {"sample_id": pa.string(), "family": pa.list_(pa.string()), "dataset": pa.string(), "episode": pa.string()}
    | {"messages": pa.list_(_MESSAGE), "file_names": pa.list_(pa.string())}
)


class Trl(Exporter):
    """An image folder, whose `file_names` column `datasets` turns into `images`.

    Images inside the Parquet would be repeated for each sample, and paths inside it would break when it is moved.
    """

    def __init__(self, draft: Path, out: Path, manifest: Manifest) -> None:
        super().__init__(draft, out, manifest)
        # One file for each split: `datasets` reads several in an order that changes from run to run.
        self._writers: dict[str, pq.ParquetWriter] = {}

    def add(self, batch: ExportBatch) -> None:
        folder = self.draft / batch.split
        names = batch.write_images(folder / batch.shard_name)
        rows = []
        for turns in batch.samples:
            messages = [each | {"content": [{"type": "text", "text": each["content"]}]} for each in _messages(turns)]
            images = [f"{batch.shard_name}/{names[frame_id]}" for frame_id in turns[0].frame_ids]
            messages[0]["content"][:0] = [{"type": "image"} for _ in images]
            rows.append(batch.about(turns) | {"messages": messages, "file_names": images})
        if batch.split not in self._writers:
            self._writers[batch.split] = pq.ParquetWriter(folder / "metadata.parquet", _TRL_SCHEMA)
        self._writers[batch.split].write_table(pa.Table.from_pylist(rows, _TRL_SCHEMA))

    def finish(self, splits: list[str]) -> None:
        for writer in self._writers.values():
            writer.close()
