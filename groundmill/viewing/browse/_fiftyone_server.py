"""Loads the tiles into FiftyOne and serves its app. It runs in FiftyOne's environment, and imports nothing of ours.

Usage: python _fiftyone_server.py FOLDER TITLE SOCKET_FD
"""

import asyncio
import json
import os
import re
import secrets
import socket
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

os.environ["FIFTYONE_SERVER"] = "1"

import fiftyone as fo
from bson import ObjectId
from fiftyone.core.odm.dataset import ActiveFields
from fiftyone.server.app import app
from fiftyone.server.events import set_port
from hypercorn.asyncio import serve
from hypercorn.config import Config
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, RedirectResponse, Response

# By field: its type, the key and type of its labels, and its colour.
LABELS = {
    "answer_points": (fo.Keypoints, "keypoints", fo.Keypoint, "#ff00c8"),
    "answer_box": (fo.Detections, "detections", fo.Detection, "#ff00c8"),
    "answer_path": (fo.Polylines, "polylines", fo.Polyline, "#ff00c8"),
    "given": (fo.Detections, "detections", fo.Detection, "#00e5ff"),
    "evidence": (fo.Detections, "detections", fo.Detection, "#00b050"),
    "references": (fo.Detections, "detections", fo.Detection, "#d0a000"),
    "kept": (fo.Detections, "detections", fo.Detection, "#00b050"),
    "dropped": (fo.Detections, "detections", fo.Detection, "#ff5252"),
}
OBJECT_FIELDS = ("evidence", "references", "kept", "dropped")
FILTERS = ("family", "dataset_name", "episode", "camera", "names", "drop_reasons", "question", "answer")
IDS = {"answer": "answer_id", "sample": "sample_id", "frame": "frame_id"}
# Whatever its settings say, the page asks Google for a font. This lets it load nothing from any other host.
CONTENT_POLICY = b"default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'"


def load(folder: Path, title: str) -> Any:
    tiles = [json.loads(line) for line in (folder / "tiles.jsonl").read_text().splitlines()]
    fields, are_answers = tiles[0]["fields"], "answer_id" in tiles[0]["fields"]
    label_fields = list(LABELS) if are_answers else ["kept", "dropped"]
    dataset = fo.Dataset(re.sub(r"[^A-Za-z0-9.]+", "-", title))  # it goes into addresses
    dataset.media_type = "image"
    for name, value in fields.items():
        if isinstance(value, list):
            dataset.add_sample_field(name, fo.ListField, subfield=fo.StringField)
        else:
            dataset.add_sample_field(name, fo.IntField if isinstance(value, int) else fo.StringField)
    for name in label_fields:
        dataset.add_sample_field(name, fo.EmbeddedDocumentField, embedded_doc_type=LABELS[name][0])
        reasons = ("drop_reason", "why", "rival") if name == "dropped" else ()
        for attribute in ("object_id", "origin", "kind", *reasons) if name in OBJECT_FIELDS else ():
            dataset.add_sample_field(f"{name}.detections.{attribute}", fo.StringField)
    dataset.add_samples(map(as_sample, tiles), expand_schema=False, validate=False, num_samples=len(tiles))

    dataset.app_config.active_fields = ActiveFields(paths=label_fields[:-2] or ["kept"], exclude=False)
    colours = [{"path": name, "fieldColor": LABELS[name][3]} for name in label_fields]
    dataset.app_config.color_scheme = fo.ColorScheme(color_by="field", fields=colours, opacity=0.6)
    filters, others = [name for name in FILTERS if name in fields], [name for name in fields if name not in FILTERS]
    dataset.app_config.sidebar_groups = [
        fo.SidebarGroupDocument(name="tags", paths=["tags", "_label_tags"]),
        fo.SidebarGroupDocument(name="filters", paths=filters),
        fo.SidebarGroupDocument(name="labels", paths=label_fields),
        fo.SidebarGroupDocument(name="more", paths=others),
        fo.SidebarGroupDocument(name="metadata", paths=[], expanded=False),
    ]
    dataset.save()
    return dataset


def as_sample(tile: dict[str, Any]) -> Any:
    labels = {}
    for name, rows in tile["labels"].items():
        list_type, key, label_type, _ = LABELS[name]
        labels[name] = list_type(**{key: [label_type(**row) for row in rows]})
    metadata = fo.ImageMetadata(width=tile["size"][0], height=tile["size"][1])
    return fo.Sample(filepath=tile["filepath"], tags=tile["tags"], metadata=metadata, **tile["fields"], **labels)


class Tags:
    """The tiles and labels that have a tag. One that has been deleted keeps its last tags: that is no undoing."""

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset
        self._tagged: dict[tuple[ObjectId, ObjectId], dict[str, Any]] = {}  # by the tile's id, and its own or a label's
        self._lists = {name: LABELS[name][1] for name in LABELS if dataset.has_sample_field(name)}

    def now(self) -> list[dict[str, Any]]:
        paths = ["tags", *(f"{name}.{key}.tags" for name, key in self._lists.items())]
        conditions: list[dict[str, Any]] = [{f"{path}.0": {"$exists": True}} for path in paths]
        conditions.append({"_id": {"$in": list({tile_id for tile_id, _ in self._tagged})}})
        for tile in self._dataset._sample_collection.find({"$or": conditions}):
            for holder, ids in self._holders(tile):
                self._tagged[tile["_id"], holder["_id"]] = {"ids": ids, "tags": holder.get("tags")}
        self._tagged = {key: each for key, each in self._tagged.items() if each["tags"]}
        return list(self._tagged.values())

    def _holders(self, tile: dict[str, Any]) -> Iterator[tuple[dict[str, Any], dict[str, str]]]:
        """An enlarged tile's tagger tags all its labels unless told otherwise. So in an answer's tile, a plain
        `reject` means the answer wherever it is put, and never the objects, which other answers rest on too."""
        ids = {kind: tile[field] for kind, field in IDS.items() if tile.get(field)}
        yield tile, ids
        for name, key in self._lists.items():
            for label in (tile.get(name) or {}).get(key) or ():
                own = {"object": label["object_id"]} if label.get("object_id") else {}
                yield label, ids | own if "answer" in ids else own | ids


class Gate:
    """FiftyOne has no login, and serves any file that its user can read. Loopback alone would leave that open to the
    machine's other users, so every request needs the token, which the first leaves in a cookie."""

    def __init__(self, tags: Tags, port: int, token: str, first_page: str) -> None:
        self._tags, self._cookie, self._token, self._first_page = tags, f"groundmill-{port}", token, first_page

    def _is_token(self, text: str) -> bool:
        return secrets.compare_digest(text.encode(), self._token.encode())

    async def __call__(self, scope: Any, receive: Any, send: Any) -> Any:
        if scope["type"] == "lifespan":
            return await app(scope, receive, send)
        if scope["type"] != "http":
            return await send({"type": "websocket.close"})

        async def send_with_policy(message: Any) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], (b"content-security-policy", CONTENT_POLICY)]
            await send(message)

        respond = await self._own_response(Request(scope)) or app
        return await respond(scope, receive, send_with_policy)

    async def _own_response(self, request: Request) -> Response | None:
        if self._is_token(request.query_params.get("token", "")):
            response = RedirectResponse(self._first_page)
            response.set_cookie(self._cookie, self._token, httponly=True, samesite="lax")
            return response
        # A browser sends the cookie from any port of the host, and so from another user's page there.
        is_foreign = request.headers.get("sec-fetch-site") in ("same-site", "cross-site")
        is_foreign &= (request.method, request.url.path) != ("GET", self._first_page)
        if is_foreign or not self._is_token(request.cookies.get(self._cookie, "")):
            return PlainTextResponse("Open the address that `groundmill browse` printed, with its token.", 403)
        if request.url.path == "/groundmill/tags":
            return JSONResponse(await asyncio.to_thread(self._tags.now))
        return None


def main(folder: Path, title: str, socket_fd: int) -> None:
    with socket.socket(fileno=os.dup(socket_fd)) as listener:
        set_port(port := listener.getsockname()[1])
    dataset = load(folder, title)
    config = Config()
    config.bind, config.graceful_timeout = [f"fd://{socket_fd}"], 0
    gate = Gate(Tags(dataset), port, os.environ.pop("GROUNDMILL_TOKEN"), f"/datasets/{dataset.name}")
    (folder / "loaded").touch()
    asyncio.run(serve(gate, config))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]))
