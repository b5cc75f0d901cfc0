import json
import subprocess
import sys

import pytest

from tests import stand_ins
from tests.support.lerobot_writer import CAMERAS, GRASP, LENGTH, RELEASE, TASKS, write_lerobot
from tests.support.scripted_server import unused_port
from tests.support.workspaces import WorkspaceDriver


@pytest.fixture
def mill(tmp_path):
    return WorkspaceDriver(tmp_path / "workspace", write_lerobot(tmp_path / "discs"))


def reasons(inspected):
    return [(each["reason"], each["frame_index"]) for each in inspected["episodes"][0]["keyframes"]]


def test_inspect_shows_its_gripper_guess_and_takes_an_override(mill):
    inspected = mill.json("inspect", "../discs")
    first = inspected["episodes"][0]
    assert (inspected["format"], first["length"], first["instruction"]) == ("lerobot-v2.1", LENGTH, TASKS[0])
    assert first["cameras"] == [CAMERAS[0]]
    assert reasons(inspected) == [("start", 0), ("grasp", GRASP), ("middle", 19), ("release", RELEASE), ("end", 39)]
    assert "action:1, high means open" in mill.run("inspect", "../discs").stdout

    flipped = mill.json("inspect", "../discs", "--gripper", "action:1", "--high-means", "closed")
    assert ("grasp", RELEASE) in reasons(flipped)
    mill.run("add", "../discs", "--high-means", "closed")
    assert mill.json("inspect", "../discs") == flipped


def test_add_creates_the_workspace_that_the_environment_names(mill, tmp_path):
    mill.environment["GROUNDMILL_WORKSPACE"] = str(tmp_path / "new")
    mill.run("add", "../discs/", "--name", "mine", "--max-episodes", 1)
    assert (tmp_path / "new/groundmill.yaml").read_text().startswith("profile: ")
    assert mill.json("sql", "SELECT count(*) AS n FROM episodes") == [{"n": 0}]


def test_status_counts_what_is_pending_without_writing(mill):
    assert mill.json("status")["episodes"] == {"done": 0, "pending": 2, "failed": 0, "unreadable": 0}
    assert not (mill.folder / "lake").exists()
    mill.annotate_in_process()
    mill.configure(decide={"block": ["cup"]})
    assert [(row["stage"], row["pending"]) for row in mill.json("status")["stages"] if row["pending"]] == [
        ("decide", 2)
    ]


def test_sql_prints_json_for_every_type_and_text_as_text(mill):
    query = "SELECT 'a'::BLOB AS b, sum(2) AS s, 'nan'::DOUBLE AS n, [1.5] AS l, DATE '2026-01-02' AS d, '[red]x' AS t"
    assert mill.json("sql", "SELECT 1 AS a, 2 AS a") == [{"a": 1, "a_1": 2}]
    assert mill.json("sql", query) == [{"b": "YQ==", "s": 2, "n": None, "l": [1.5], "d": "2026-01-02", "t": "[red]x"}]
    assert "[red]x" in mill.run("sql", query).stdout


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({}, ["inspect", "nowhere"], "nowhere does not exist"),
        ({}, ["inspect", "../discs/typo"], "typo does not exist"),
        ({}, ["add", "../discs/meta/tasks.jsonl"], "unknown format"),
        ({}, ["inspect", "../discs", "--gripper", "action:9"], "no gripper signal action:9"),
        ({}, ["release", "2m"], "no recipe named '2m'"),
        ({}, ["audit", "1.5m"], "no release named '1.5m'"),
        ({}, ["sql", "SELECT nonsense FROM objects"], "nonsense"),
        ({"datasets": []}, ["annotate"], "lists no dataset"),
        ({"datasets": [{"name": "a", "path": "gone"}]}, ["annotate"], "gone does not exist"),
        ({"keyframes": {"budjet": 3}}, ["annotate"], "Did you mean 'budget'"),
        (
            {"stages": stand_ins.STAGES | {"detect": {"model": "./weights"}}},
            ["release", "1.5m"],
            "not a model folder",
        ),
    ],
)
def test_bad_input_gets_one_message_and_status_2_before_any_work(mill, settings, arguments, message):
    mill.configure(**settings)
    assert_refused(mill, mill.run, arguments, message)


def test_and_so_does_the_program_itself(mill):
    mill.configure(backfill={"cron": "at night"})
    assert_refused(mill, mill.run_apart, ["serve", "--port", unused_port()], "backfill.cron")


def assert_refused(mill, run, arguments, message):
    before = (mill.folder / "groundmill.yaml").read_text()
    result = run(*arguments, status=2)
    assert (result.stdout, result.stderr.count("groundmill: ")) == ("", 1)
    assert message in result.stderr
    assert [path.name for path in mill.folder.glob("[!.]*")] == ["groundmill.yaml"]  # `serve` makes its login first
    assert (mill.folder / "groundmill.yaml").read_text() == before


@pytest.mark.parametrize("unreachable", ["vlm server", "hub", "prefect"])
def test_whatever_cannot_be_reached_is_named_before_any_work(mill, unreachable):
    url = f"http://127.0.0.1:{unused_port()}"
    verify, environment, message = {
        "vlm server": ({"urls": [f"{url}/v1"]}, {}, f"stages.verify: {url}/v1 is unreachable"),
        "hub": (
            {"model": "lab/absent"},
            {"HF_ENDPOINT": url},
            "'lab/absent' is not a folder and could not be downloaded",
        ),
        "prefect": (stand_ins.STAGES["verify"], {"PREFECT_API_URL": f"{url}/api"}, "No Prefect server answers"),
    }[unreachable]
    mill.configure(stages=stand_ins.STAGES | {"verify": verify})
    mill.environment |= environment
    no_back_off = "import time; time.sleep = lambda seconds: None"  # the hub's client waits 23 s between its tries
    assert message in mill.run_apart("annotate", status=2, prelude=no_back_off).stderr
    assert not (mill.folder / "lake").exists()


@pytest.mark.parametrize(
    "arguments", [["--help"], ["inspect", "../discs", "--report"], ["sql", "SELECT 1"], ["status"]]
)
def test_light_commands_import_no_heavy_library(mill, arguments):
    script = (
        "import atexit, json, sys; atexit.register(lambda: print(json.dumps(list(sys.modules))));"
        "from groundmill.cli import main; main()"
    )
    output = subprocess.run(
        [sys.executable, "-c", script, *arguments], cwd=mill.folder, capture_output=True, check=True
    )
    assert not {"torch", "transformers", "ray", "prefect"} & set(json.loads(output.stdout.splitlines()[-1]))


@pytest.mark.parametrize(("table", "arguments"), [("plan", ["status"]), ("objects", ["sql", "FROM objects"])])
def test_a_damaged_shard_is_named(mill, table, arguments):
    mill.annotate_in_process()
    (shard,) = (mill.folder / "lake/tables" / table).iterdir()
    shard.write_bytes(b"")
    assert shard.name in mill.run(*arguments, status=1).stderr


def test_adding_again_updates_the_options_under_the_listed_name(mill):
    mill.configure(datasets=[{"name": "mine", "path": "../discs"}])
    assert "Added mine (lerobot-v2.1, 1 episodes" in mill.run("add", "../discs", "--max-episodes", 1).stdout
