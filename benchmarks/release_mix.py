"""Shortcuts and the mix in a published release, and how much a small edit to its workspace's data would change it.

python benchmarks/release_mix.py WORKSPACE [--release NAME] [--edits N]

An edit takes away episodes that hold 1% of the frames. Read backwards, it adds them.
"""

import argparse
import json
import random
import tempfile
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from groundmill.executor import INLINE
from groundmill.lake.commits import Lake
from groundmill.lake.index import connect
from groundmill.lake.releases import find_release
from groundmill.lake.tables import PlannedEpisode
from groundmill.records.turns import Turn
from groundmill.release.generate.sources import Sources
from groundmill.release.manifest import read_manifest
from groundmill.release.recipe import Recipe, load_recipe
from groundmill.release.shards import read_shard, shard_numbers
from groundmill.settings.workspace import Workspace

EDITED_SHARE = 0.01


def share(part: int, whole: int) -> str:
    return f"{part:,} of {whole:,} ({part / max(whole, 1):.1%})"


def locates_again(turn: Turn, earlier: Sequence[Turn]) -> bool:
    """It has coordinates, and an earlier turn cites one of its objects or has the same answer."""
    repeats = (turn.answer == each.answer or set(turn.object_ids) & set(each.object_ids) for each in earlier)
    return turn.answer_form in ("point", "points", "box") and turn.answer != "[]" and any(repeats)


def print_shortcuts(turns: Sequence[Turn]) -> None:
    samples: dict[str, list[Turn]] = defaultdict(list)
    for turn in turns:
        samples[turn.sample_id].append(turn)
    later = [locates_again(turn, samples[turn.sample_id][: turn.turn]) for turn in turns if turn.turn]
    print("Later turns that locate an object again:", share(sum(later), len(later)))
    counts = Counter(turn.answer for turn in turns if turn.answer_form == "count")
    lengths = Counter(len(json.loads(turn.answer)) for turn in turns if turn.template == "every_instance.points")
    for name, tally in (("Counts", counts), ("Lengths of lists", lengths)):
        print(f"{name}:", "; ".join(f"{number}, {share(n, tally.total())}" for number, n in tally.most_common(4)))
    existence = sum(turn.family in ("existence", "attribute_existence") for turn in turns)
    print("Existence, with or without an attribute:", share(existence, len(turns)))


def drafted(lake: Lake, plan: Sequence[PlannedEpisode], recipe: Recipe, workspace: Workspace) -> list[Turn]:
    sources = Sources(lake, plan, recipe, workspace)
    with tempfile.TemporaryDirectory() as scratch:
        shards = sources.drafting(Path(scratch)).shards(Path(scratch, "left-out"), sources.funnel, INLINE)
        return [turn for shard in shards for turn in shard.records().samples]


def print_edit(turns: Sequence[Turn], lake: Lake, recipe: Recipe, workspace: Workspace, seed: int) -> None:
    with connect(lake) as database:
        query = "SELECT dataset, episode, list(frame_id) FROM frames GROUP BY ALL ORDER BY ALL"
        episodes = database.execute(query).fetchall()
    budget, gone, gone_frames = round(EDITED_SHARE * sum(len(each[2]) for each in episodes)), set(), set[str]()
    for dataset, episode, frame_ids in random.Random(seed).sample(episodes, len(episodes)):
        if len(gone_frames) + len(frame_ids) <= budget:
            gone.add((dataset, episode))
            gone_frames.update(frame_ids)
    edited = drafted(
        lake, [each for each in lake.plan() if (each.dataset, each.episode) not in gone], recipe, workspace
    )
    before, after = (
        {(t.frame_ids, t.query): (t.question, t.answer, t.split) for t in each if t.frame_ids[0] not in gone_frames}
        for each in (turns, edited)
    )
    lost, new = before.keys() - after.keys(), after.keys() - before.keys()
    altered = sum(before[key] != after[key] for key in before.keys() & after.keys())
    by_id = {(turn.sample_id, turn.turn): turn.question for turn in turns}
    reused = sum(by_id.get((turn.sample_id, turn.turn), turn.question) != turn.question for turn in edited)
    print(
        f"Without {len(gone_frames)} frames, {share(len(lost) + len(new) + altered, len(before))} others change: "
        f"{len(lost)} go, {len(new)} come, {altered} get other words or another split. Ids that are reused: {reused}.",
        flush=True,
    )


def main(workspace: Workspace, name: str, edits: int) -> None:
    folder = find_release((lake := Lake.of(workspace)).storage, name)
    turns = [turn for number in shard_numbers(folder) for turn in read_shard(folder, number).samples]
    print(read_manifest(folder).headline())
    print_shortcuts(turns)
    for seed in range(edits):
        print_edit(turns, lake, load_recipe(workspace, name), workspace, seed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workspace", type=Path, help="whose lake has not changed since the release")
    parser.add_argument("--release", default="1.5m")
    parser.add_argument("--edits", type=int, default=5)
    arguments = parser.parse_args()
    main(Workspace.open(arguments.workspace), arguments.release, arguments.edits)
