"""The names of the files that a commit is made of. A file with any other name is someone else's."""

import re

COMMIT_ID = re.compile(r"[0-9]{20}-[0-9a-f]{8}")
_ID = f"({COMMIT_ID.pattern})"
COMMIT = re.compile(rf"commits/{_ID}\.json")
# There from before a commit's first shard until after its commit file. It tells what a killed writer left from shards
# whose commit file has gone missing.
STARTED = re.compile(rf"commits/{_ID}\.started")
SHARD = re.compile(rf"tables/\w+/{_ID}\.parquet")
DRAFT = re.compile(rf"(?:commits|tables/\w+)/\.{_ID}\.(?:json|started|parquet)\.[0-9a-f]{{32}}\.draft")


def commit_path(commit_id: str) -> str:
    return f"commits/{commit_id}.json"


def started_path(commit_id: str) -> str:
    return f"commits/{commit_id}.started"


def id_in(path: str, *kinds: re.Pattern[str]) -> str | None:
    return next((found[1] for kind in kinds if (found := kind.fullmatch(path))), None)
