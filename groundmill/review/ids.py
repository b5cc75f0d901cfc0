"""What an id names: a sample or an answer of a release, or an object or a frame."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.dataset as ds

from groundmill.errors import BadInput
from groundmill.lake.arrow import from_rows, from_table, schema_of
from groundmill.lake.commits import Lake
from groundmill.lake.index import connect, in_memory_database, rows
from groundmill.lake.releases import latest_releases, shard_paths, stored_shards, versions_of
from groundmill.records.labels import SceneObject
from groundmill.records.review import IdKind
from groundmill.records.turns import Turn
from groundmill.release.manifest import read_manifest
from groundmill.util.hashing import ANSWER_ID_SQL, answer_id_of

MIN_PREFIX = 8
_ID = re.compile(rf"([0-9a-f]{{{MIN_PREFIX},24}})(?::(\d{{1,6}}))?")


def _wanted(column: str) -> str:
    return f"left({column}, {MIN_PREFIX}) IN (SELECT start FROM wanted)"


_TURNS = f"FROM samples WHERE {_wanted('sample_id')} OR {_wanted(ANSWER_ID_SQL)}"
_EPISODES = "SELECT scene_id, episode FROM scenes WHERE scene_id IN (SELECT scene_id FROM turns)"
_FRAMES = f"SELECT dataset, episode, frame_id FROM frames WHERE {_wanted('frame_id')}"
_OBJECTS = f"FROM boxed WHERE {_wanted('object_id')}"
_IN_THE_LAKE = "CREATE VIEW boxed AS SELECT *, [x1, y1, x2, y2] AS box FROM objects"
_IN_THE_EVIDENCE = """
CREATE VIEW frames AS SELECT dataset, episode, unnest(frames).frame_id AS frame_id FROM scenes;
CREATE VIEW boxed AS SELECT dataset, episode, o.*
FROM (SELECT dataset, episode, unnest(objects) AS o FROM scenes WHERE {is_no_copy})
"""


@dataclass(frozen=True)
class Found:
    kind: IdKind
    id: str
    dataset: str
    episode: str
    frame_ids: tuple[str, ...]
    turns: tuple[Turn, ...] = ()  # a sample's, or the one answer
    object: SceneObject | None = None
    release: str | None = None  # NAME@VERSION; None for what is in the lake


@dataclass(frozen=True)
class _Release:
    title: str
    samples: ds.Dataset
    scenes: ds.Dataset


def parse_id(text: str) -> tuple[str, int | None]:
    """An id or its start, and the turn if it is SAMPLE_ID:TURN."""
    if not (match := _ID.fullmatch(text.strip().lower())):
        raise BadInput(
            f"{text!r} is not an id. One has 24 hexadecimal digits, of which the first {MIN_PREFIX} will do."
        )
    return match[1], None if match[2] is None else int(match[2])


def find(lake: Lake, text: str, release: Path | None = None) -> Found:
    return find_all(lake, [text], release)[0]


def find_all(lake: Lake, texts: Sequence[str], release: Path | None = None) -> list[Found]:
    """It looks in the folder `release`; or else in the latest releases and the lake, and then in older versions."""
    parsed, found = {text: parse_id(text) for text in texts}, dict[str, Found]()
    latest = list(latest_releases(lake.storage).items())
    first = [_in_folder(release)] if release else [_stored(lake, path) for _, path in latest]

    def take(candidates: list[Found]) -> None:
        by_start: dict[str, list[Found]] = {}
        for each in candidates:
            by_start.setdefault(each.id[:MIN_PREFIX], []).append(each)
        for text in [text for text in parsed if text not in found]:
            start, turn = parsed[text]
            if fitting := [each for each in by_start.get(start[:MIN_PREFIX], ()) if each.id.startswith(start)]:
                found[text] = _turn_of(_the_one(text, fitting), turn, text)

    def missing() -> pa.Table:
        starts = {start[:MIN_PREFIX] for text, (start, _) in parsed.items() if text not in found}
        return pa.table({"start": pa.array(starts, pa.string())})

    take([*(each for one in first for each in _answers_in(one, missing())), *_in_the_lake(lake, missing())])
    if len(missing()):
        paths = (path for name, newest in latest for path in versions_of(lake.storage, name) if path != newest)
        older = [] if release else [_stored(lake, path) for path in paths]
        take([each for one in older for each in _answers_in(one, missing())])
        for one in (*first, *older):  # an object that annotating again has replaced
            take(list(_in_the_evidence(one, missing())) if len(missing()) else [])
    if unknown := [text for text in parsed if text not in found]:
        where = "that release or the lake" if release else "the lake or its releases"
        raise BadInput(f"No sample, answer, object or frame in {where} has the id {unknown[0]}.")
    return [found[text] for text in texts]


def _the_one(text: str, fitting: Sequence[Found]) -> Found:
    if len(ids := {f"{each.kind} {each.id}" for each in fitting}) > 1:
        raise BadInput(f"{text} could be {' or '.join(sorted(ids))}. Give more of it.")
    # In older formats a sample's id does not name its content.
    if len({tuple(turn.query for turn in each.turns) for each in fitting}) > 1:
        titles = " and ".join(sorted(each.release or "" for each in fitting))
        raise BadInput(f"Sample {text} has different questions in {titles}. Say which with --release.")
    return fitting[0]


def _turn_of(found: Found, number: int | None, text: str) -> Found:
    if number is None:
        return found
    if found.kind != "sample":
        raise BadInput(f"{text}: only a sample has turns, and this id names the {found.kind} {found.id}.")
    if number >= len(found.turns):
        raise BadInput(f"{text}: that sample's turns are numbered 0 to {len(found.turns) - 1}.")
    return _answer(found.turns[number], found.episode, found.release)


def _answer(turn: Turn, episode: str, release: str | None) -> Found:
    answer_id = answer_id_of(turn.frame_ids, turn.query)
    return Found("answer", answer_id, turn.dataset, episode, turn.frame_ids, (turn,), release=release)


def _stored(lake: Lake, path: str) -> _Release:
    samples, scenes = (stored_shards(lake.storage, path, kind) for kind in ("samples", "scenes"))
    return _Release(
        "@".join(path.split("/")[1:]),
        ds.dataset(samples, schema_of(Turn), "parquet", lake.storage.filesystem),
        ds.dataset(scenes, None, "parquet", lake.storage.filesystem),
    )


def _in_folder(folder: Path) -> _Release:
    samples, scenes = (list(map(str, shard_paths(folder, kind))) for kind in ("samples", "scenes"))
    title = read_manifest(folder).title
    return _Release(title, ds.dataset(samples, schema_of(Turn), "parquet"), ds.dataset(scenes, None, "parquet"))


def _answers_in(release: _Release, wanted: pa.Table) -> Iterator[Found]:
    """Samples and answers. Those whose id is wanted are whole, and the others may not be."""
    with in_memory_database() as database:
        database.register("wanted", wanted)
        database.register("samples", release.samples)
        if not len(table := database.sql(_TURNS).to_arrow_table()):
            return
        database.register("turns", table)
        database.register("scenes", release.scenes)
        episodes = dict(database.execute(_EPISODES).fetchall())
    samples: dict[str, list[Turn]] = {}
    for turn in from_table(table.sort_by("turn"), Turn):
        samples.setdefault(turn.sample_id, []).append(turn)
        yield _answer(turn, episodes[turn.scene_id], release.title)
    for sample_id, turns in samples.items():
        dataset, episode, frame_ids = turns[0].dataset, episodes[turns[0].scene_id], turns[0].frame_ids
        yield Found("sample", sample_id, dataset, episode, frame_ids, tuple(turns), release=release.title)


def _in_the_lake(lake: Lake, wanted: pa.Table) -> Iterator[Found]:
    with connect(lake) as database:
        database.execute(_IN_THE_LAKE)
        yield from _frames_and_objects(database, wanted, None)


def _in_the_evidence(release: _Release, wanted: pa.Table) -> Iterator[Found]:
    if release.scenes.files:
        with in_memory_database() as database:
            database.register("scenes", release.scenes)
            # An augmented copy has its source's object ids, under a frame that the lake does not know.
            is_no_copy = "augmentation IS NULL" if "augmentation" in release.scenes.schema.names else "true"
            database.execute(_IN_THE_EVIDENCE.format(is_no_copy=is_no_copy))
            yield from _frames_and_objects(database, wanted, release.title)


def _frames_and_objects(database: duckdb.DuckDBPyConnection, wanted: pa.Table, release: str | None) -> Iterator[Found]:
    database.register("wanted", wanted)
    for row in rows(database, _FRAMES):
        yield Found("frame", row["frame_id"], row["dataset"], row["episode"], (row["frame_id"],), release=release)
    for row in rows(database, _OBJECTS):
        (each,) = from_rows([row], SceneObject)
        yield Found("object", each.object_id, row["dataset"], row["episode"], (each.frame_id,), (), each, release)
