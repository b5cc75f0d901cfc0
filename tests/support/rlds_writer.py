"""Writes small RLDS datasets byte by byte, sharing no code with the reader. Each image says where it belongs."""

import io
import json
import struct
import zlib
from dataclasses import dataclass

import google_crc32c
import numpy as np
from PIL import Image

LENGTH, GRASP, RELEASE = 16, 5, 11
HEIGHT, WIDTH = 24, 32


@dataclass
class Stored:
    """An array with a row for each step, stored as `jpeg`, `png`, `bytes`, `zlib`, or `none` for a flat list."""

    values: np.ndarray
    encoding: str = "none"


def colour(episode, step):
    return (20 + 30 * episode, 10 + 15 * step, 250)


def camera(episode, encoding="png"):
    colours = np.array([colour(episode, step) for step in range(LENGTH)], np.uint8)
    return Stored(np.tile(colours[:, None, None], (1, HEIGHT, WIDTH, 1)), encoding)


def holding(while_open, while_closed):
    steps = np.arange(LENGTH)
    return np.where((steps >= GRASP) & (steps < RELEASE), while_closed, while_open).astype(np.float32)


def action(gripper):
    return np.column_stack([np.zeros((LENGTH, 6)), gripper]).astype(np.float32)


def episode(number, changes=None):
    """By key. A change to None removes one."""
    features = {
        "steps/is_first": np.arange(LENGTH) == 0,
        "steps/action": action(holding(1, 0)),
        "steps/language_instruction": [f"pick up crêpe {number}"] * LENGTH,
        "steps/observation/image": camera(number),
        "episode_metadata/file_path": f"raw/{number}",
    }
    return {key: value for key, value in (features | (changes or {})).items() if value is not None}


def write_rlds(root, episodes, name="toy", shard_lengths=None, version="1.0.0"):
    """Returns the version's folder."""
    folder, shard_lengths = root / name / version, shard_lengths or [len(episodes)]
    folder.mkdir(parents=True)
    split = {"name": "train", "shardLengths": [str(length) for length in shard_lengths]}
    (folder / "dataset_info.json").write_text(json.dumps({"name": name, "splits": [split]}))
    (folder / "features.json").write_text(json.dumps(_tree(episodes[0])))
    remaining = iter(episodes)
    for shard, length in enumerate(shard_lengths):
        path = folder / f"{name}-train.tfrecord-{shard:05}-of-{len(shard_lengths):05}"
        path.write_bytes(b"".join(record(_example(next(remaining))) for _ in range(length)))
    return folder


def record(payload):
    def with_checksum(content):
        crc = google_crc32c.value(content)
        return content + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)

    return with_checksum(struct.pack("<Q", len(payload))) + with_checksum(payload)


def _stored(value):
    return value if isinstance(value, Stored) else Stored(np.atleast_1d(value))


def _tree(features):
    root = {}
    for key, value in features.items():
        node, stored = root, _stored(value)
        for part in key.split("/"):
            node = node.setdefault("featuresDict", {"features": {}})["features"].setdefault(part, {})
            if part == "steps":
                node = node.setdefault("sequence", {"feature": {}, "length": "-1"})["feature"]
        leaf = {"shape": {"dimensions": list(map(str, stored.values.shape[1:]))}, "dtype": stored.values.dtype.name}
        if stored.values.dtype.kind in "US":
            node["text"] = {}
        elif stored.encoding in ("jpeg", "png"):
            node["image"] = leaf | {"encodingFormat": stored.encoding}
        else:
            node["tensor"] = leaf | {"encoding": stored.encoding}
    return root


def _example(features):
    entries = (_field(1, key.encode()) + _field(2, _feature(_stored(value))) for key, value in features.items())
    return _field(1, b"".join(_field(1, entry) for entry in entries))


def _feature(stored):
    values = stored.values
    if values.dtype.kind in "US" or stored.encoding != "none":
        return _field(1, b"".join(_field(1, _item(row, stored.encoding)) for row in values))
    if values.dtype.kind == "f":
        return _field(2, _field(1, values.astype("<f4").tobytes()))
    return _field(3, _field(1, b"".join(_varint(int(number) % 2**64) for number in values.ravel())))


def _item(row, encoding):
    if isinstance(row, str | bytes):
        return row.encode() if isinstance(row, str) else bytes(row)
    if encoding in ("bytes", "zlib"):
        return zlib.compress(row.tobytes()) if encoding == "zlib" else row.tobytes()
    file = io.BytesIO()
    Image.fromarray(row.squeeze()).save(file, encoding, quality=95)
    return file.getvalue()


def _field(number, content):
    return _varint(number << 3 | 2) + _varint(len(content)) + content


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)
