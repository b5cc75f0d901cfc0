import json
import random

import pytest
from huggingface_hub import DatasetCard
from markdown_it import MarkdownIt

from groundmill.cli.release import diff
from groundmill.errors import GroundmillError
from groundmill.release.diff import MAX_EXAMPLES, diff_releases
from groundmill.release.manifest import CheckedBenchmark, Input, read_manifest
from tests.support.written_releases import format_1_release, scene_of, turn, write_release

HOSTILE = '"x": [a](http://b) <img src=c> | *d* `e`\n---\n# f &amp; {{ g }} #'


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    return format_1_release(tmp_path_factory.mktemp("format-1"))


def source(dataset, licences, origin="dataset"):
    return Input(dataset=dataset, episodes=2, fingerprint="0", images_by_licence=licences, label_origins=[origin])


def shards_of(answers):
    """`answers` maps (frame ids, family, query) to an answer. Each scene has a shard."""
    by_scene = {}
    for number, ((frame_ids, family, query), answer) in enumerate(answers.items()):
        scene_id = frame_ids[0][0]
        asked = turn(str(number), scene_id, frame_ids, f"[red]{query}?", answer, query=query, family=family)
        by_scene.setdefault(scene_id, []).append(asked)
    return [(turns, [scene_of(key, {f"{key}0": b"", f"{key}1": b""})]) for key, turns in by_scene.items()]


@pytest.fixture
def card(tmp_path, stored):
    def written(**fields):
        shards = shards_of({(("a0",), "count", "cup"): "1", (("a0",), "count", "fork"): "2"})
        return DatasetCard.load(write_release(tmp_path / "release", stored, shards, **fields) / "README.md")

    return written


def test_the_card_says_what_is_held_and_what_was_not_checked(card):
    found = card(
        inputs=[source("robot", {"MIT": 1}, "model")],
        models={"detect": ["some/detector@123"]},
        benchmarks=[CheckedBenchmark(name="RoboAfford", pictures=1200, ids=3, episodes_excluded=4)],
        benchmarks_not_checked=["Where2Place"],
    )
    assert (found.data.license, found.data.size_categories) == ("other", ["n<1K"])
    for line in ("| count | 2 |", "| train | 2 |", "| point | 2 |", "| robot | 2 | model-labelled | MIT | 1 |"):
        assert line in found.text
    for words in ("some/detector", "| RoboAfford | 1,200 | 3 | 4 |", "Not checked:** Where2Place", "No error rate"):
        assert words in found.text


@pytest.mark.parametrize(
    ("licence", "warnings"),
    [
        ("CC-BY-4.0 AND Apache-2.0", []),
        ("CC-BY-4.0 AND cc_by_nc_4.0", ["non-commercial"]),
        ("http://creativecommons.org/licenses/by-nc-nd/2.0/", ["non-commercial", "no derivatives"]),
        ("Attribution-NonCommercial-ShareAlike License", ["non-commercial", "shared alike"]),
        ("Attribution-NoDerivs License", ["no derivatives"]),
        ("research use only", ["non-commercial"]),
        ("not stated", ["assume no permission"]),
    ],
)
def test_the_card_warns_of_restricted_licences(card, licence, warnings):
    text = card(inputs=[source("photos", {licence: 7})], models={"detect": ["unused/detector@1"]}).text
    said = [line for line in text.splitlines() if line.startswith("- **")]
    for line, warning in zip(said, warnings, strict=True):
        assert warning in line
        assert line.endswith("7 from photos.")
    assert "the dataset's own" in text
    assert "model-labelled" not in text


def test_users_text_stays_text_in_the_card(card):
    found = card(
        name=HOSTILE,
        recipe={"description": HOSTILE, "target_samples": 2},
        inputs=[source(HOSTILE, {f"{HOSTILE} NC": 1}, "model")],
        models={"detect": [HOSTILE]},
        benchmarks=[CheckedBenchmark(name=HOSTILE, pictures=1, ids=1)],
        benchmarks_not_checked=[HOSTILE],
    )
    one_line = " ".join(HOSTILE.split())
    assert found.data.pretty_name == f"groundmill {one_line}"
    blocks = MarkdownIt("js-default", {"html": True}).parse(found.text)
    texts = [token.content for block in blocks for token in block.children or () if token.type == "text"]
    assert sum(text.count(one_line) for text in texts) == 8


def test_control_characters_do_not_reach_the_card(card, tmp_path):
    name = "a\x1b[31m\u202eb"
    found = card(name=name, inputs=[source(name, {"NC": 1})], benchmarks_not_checked=[name])
    assert not {"\x1b", "\u202e"} & set(found.text + found.data.pretty_name)
    assert found.text.count("u202eb") == 4


@pytest.mark.parametrize("seed", range(3))
def test_diff_agrees_with_sets(tmp_path, stored, seed):
    chance = random.Random(seed)
    views = [(f"{s}0",) for s in "abc"] + [("a0", "a1"), ("a1", "a0")]
    keys = [(view, family, query) for view in views for family in ("count", "part") for query in ("'", '"', "x", "y")]
    a, b = ({key: chance.choice("12") for key in chance.sample(keys, 28) if key[0] != (out,)} for out in ("b0", "c0"))
    found = diff_releases(*(write_release(tmp_path / n, stored, shards_of(x)) for n, x in (("a'[*]", a), ("b", b))))
    expected = {
        "added": b.keys() - a.keys(),
        "removed": a.keys() - b.keys(),
        "answer_changed": {key for key in a.keys() & b.keys() if a[key] != b[key]},
        "unchanged": {key for key in a.keys() & b.keys() if a[key] == b[key]},
    }
    assert found.questions == {change: len(keys) for change, keys in expected.items()}
    assert found.images == {"added": 1, "removed": 1, "unchanged": 2}
    assert len(found.examples) == sum(min(len(expected[each]), MAX_EXAMPLES) for each in list(expected)[:3])
    for example in found.examples:
        key = (tuple(example["frame_ids"]), example["template"].partition(".")[0], example["query"])
        assert key in expected[example["change"]]
        assert (example["a"], example["b"]) == (a.get(key), b.get(key))


def test_diff_lists_what_the_manifests_disagree_on(tmp_path, stored, capsys):
    old = read_manifest(stored)
    newer = write_release(
        tmp_path / "b",
        stored,
        shards_of({(("a0",), "part", "lid"): "[[1, 2]]"}),
        recipe=old.recipe | {"seed": 5},
        settings=old.settings | {"decide": old.settings["decide"] | {"block": ["cup"]}},
        models={"detect": ["d@1"]},
        inputs=[source("data", {"MIT": 1})],
    )
    diff(str(stored), str(newer), as_json=True)
    changes = {each["key"]: (each["a"], each["b"]) for each in json.loads(capsys.readouterr().out)["changes"]}
    assert {key: change for key, change in changes.items() if not key.startswith(("counts", "inputs"))} == {
        "recipe.seed": (0, 5),
        "settings.decide.block": ([], ["cup"]),
        "models.detect": (None, ["d@1"]),
    }
    assert changes["inputs.data.images_by_licence.MIT"] == changes["counts.by_family.part"] == (None, 1)
    assert changes["counts.by_dataset.discs"] == (32, None)
    diff(str(stored), str(newer))
    printed = capsys.readouterr().out
    assert "Questions: 1 added, 32 removed" in printed
    assert "[red]lid?" in printed


def test_diff_of_the_same_an_empty_and_a_damaged_release(tmp_path, stored):
    same = diff_releases(stored, stored)
    assert (same.changes, same.examples, same.questions["unchanged"]) == ([], [], 32)
    assert diff_releases(write_release(tmp_path / "empty", stored, []), stored).questions["added"] == 32
    damaged = write_release(tmp_path / "damaged", stored, shards_of({(("a0",), "count", "cup"): "1"}))
    (damaged / "samples-00000.parquet").unlink()
    with pytest.raises(GroundmillError, match="is missing"):
        diff_releases(stored, damaged)
