import io
import json
import os
import sys
from pathlib import Path

import pytest

from groundmill.errors import BadInput, GroundmillError
from groundmill.evaluation.benchmarks import lmms
from groundmill.evaluation.benchmarks.lmms import run_lmms_eval
from tests.support.evaluations import ERQA, install_lmms_stand_in
from tests.support.scripted_server import completion, scripted_server

KEY = "sk-made-up-0123456789abcdef"
FAILED = "[LMMS_EVAL_REQUEST_FAILED after 5 retries] Error code: 401 - Incorrect key: Bearer "


@pytest.fixture
def run(tmp_path, monkeypatch):
    install_lmms_stand_in(tmp_path, monkeypatch)

    def run(name, script, **changes):
        (tmp_path / "script.json").write_text(json.dumps(script))
        usual = {"python": sys.executable, "model": "m", "url": "http://127.0.0.1:1/v1", "api_key_env": None}
        return run_lmms_eval(name, **{**usual, "out_folder": tmp_path / "out", "limit": None, **changes})

    run.seen = lambda: json.loads((tmp_path / "seen.json").read_text())
    return run


def kept_bytes(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


def test_results_come_back_and_an_unnamed_key_is_not_sent(run, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_ORG_ID", "org")
    result = run("erqa", ERQA, limit=2)
    assert (result.version, result.score, result.metrics) == ("0.7.3", 50, {"erqa/erqa_acc": 0.5})
    assert [(s.sample_id, s.prompt, s.reply, s.score) for s in result.samples] == [
        ("erqa/0", "question 0", "A", 1),
        ("erqa/1", "question 1", "B", 0),
    ]
    assert "--tasks erqa --limit 2" in " ".join(run.seen()["arguments"])
    expected = {"OPENAI_API_BASE": "http://127.0.0.1:1/v1", "OPENAI_API_KEY": "none", "WANDB_MODE": "disabled"}
    assert run.seen()["environment"] == expected


def test_sites_halves_are_pooled_and_are_already_percentages(run):
    def sample(right, options):
        adjusted = {"overall": right - 1 / options, "total": 1 - 1 / options}
        return {"filtered_resps": "A", "accuracy": {"overall": right, "total": 1}, "chance_adjusted_acc": adjusted}

    samples = {"site_bench_image": [sample(1, 4), sample(1, 4)], "site_bench_video": [sample(0, 2)]}
    results = {task: {"chance_adjusted_acc,none": value} for task, value in zip(samples, (100, -100), strict=True)}
    result = run("site", {"results": results, "samples": samples})
    assert result.score == pytest.approx(100 * (0.75 + 0.75 - 0.5) / 2)
    assert [each.score for each in result.samples] == [1, 1, 0]


def test_a_failure_is_unanswered_even_behind_a_filter_and_only_it_is_asked_again(run, monkeypatch, tmp_path):
    monkeypatch.setenv("MY_KEY", KEY)
    monkeypatch.setenv("HF_TOKEN", "hf_made_up_token")
    samples = [{"filtered_resps": "A", "exact_match": 1.0} for _ in range(3)]
    script = {"results": {"sat": {"exact_match,flexible-extract": 1.0}}, "samples": {"sat": samples}}
    samples[1]["raw"] = FAILED + KEY
    result = run("sat", script, api_key_env="MY_KEY")
    assert [(s.sample_id, s.failure, s.score) for s in result.unanswered] == [("sat/1", FAILED + "[key]", None)]
    assert run.seen()["environment"]["OPENAI_API_KEY"] == KEY
    assert KEY not in str(run.seen()["arguments"])
    kept = kept_bytes(tmp_path / "out")
    assert b"Bearer [key]" in kept and KEY.encode() not in kept and b"hf_made_up" not in kept

    samples[1]["raw"] = FAILED + KEY[:-5]
    assert run("sat", script, api_key_env="MY_KEY").unanswered[0].failure == FAILED + "[key]"
    del samples[1]["raw"]
    assert run("sat", script).unanswered == []
    assert run.seen()["asked"] == ["sat/1"]


def test_a_crash_with_status_0_fails_and_neither_returns_an_old_result_nor_loses_replies(run):
    run("erqa", {**ERQA, "samples": {"erqa": ERQA["samples"]["erqa"][:1]}})
    with pytest.raises(GroundmillError, match=r"no such column.*lmms-eval\.log"):
        run("erqa", {**ERQA, "error": "no such column"})
    assert run("erqa", ERQA).score == 50
    assert run.seen()["asked"] == []
    with pytest.raises(GroundmillError, match=r"cannot be read.*erqa_acc"):
        run("erqa", {**ERQA, "results": {"erqa": {"renamed,none": 0.5}}})


def test_a_checkpoint_goes_to_the_transformers_backend(run, monkeypatch, tmp_path):
    monkeypatch.setattr(lmms, "best_device", lambda: "cpu")
    monkeypatch.chdir(tmp_path)
    Path("my model").mkdir()
    run("erqa", ERQA, model="my model", url=None)
    expected = ["--model", "huggingface", "--model_args", f"pretrained={tmp_path}/my model,device=cpu,device_map=cpu"]
    assert run.seen()["arguments"][:4] == expected


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("maplm", {}, "not one of"),
        ("erqa", {"python": "/no/such/python"}, "not a program"),
        ("erqa", {"python": "false"}, "has no lmms-eval"),
        ("erqa", {"model": "m,max_retries=0"}, "comma"),
        ("erqa", {"api_key_env": "UNSET_KEY"}, "UNSET_KEY"),
        ("erqa", {"limit": 0}, "at least 1"),
    ],
)
def test_bad_input_starts_nothing(run, tmp_path, name, changes, message):
    with pytest.raises(BadInput, match=message):
        run(name, ERQA, **changes)
    assert not (tmp_path / "out").exists()


def write_hub_dataset(folder, rows, image_column):
    """lmms-eval takes a folder named like the hub id, in the folder where it runs, in place of the hub's data."""
    import datasets
    from PIL import Image

    image = io.BytesIO()
    Image.new("RGB", (32, 32), "red").save(image, "PNG")
    table = datasets.Dataset.from_list([{**row, image_column: [{"bytes": image.getvalue()}]} for row in rows])
    folder.mkdir(parents=True)
    table.cast_column(image_column, datasets.List(datasets.Image())).to_parquet(folder / "test.parquet")


@pytest.mark.slow
@pytest.mark.skipif("LMMS_EVAL_PYTHON" not in os.environ, reason="LMMS_EVAL_PYTHON names no python with lmms-eval")
@pytest.mark.parametrize("name", ["erqa", "sat"])
def test_the_real_lmms_eval_scores_fails_and_resumes(name, tmp_path, monkeypatch):
    for variable, value in {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "hub"), "MY_KEY": KEY}.items():
        monkeypatch.setenv(variable, value)
    out = tmp_path / "out"
    if name == "erqa":
        rows = [{"question_id": f"q{n}", "question_type": "t", "answer": "ABAA"[n]} for n in range(4)]
        where, column = out / "FlagEval" / "ERQA", "images"
    else:
        rows = [{"answers": ["left", "right"], "correct_answer_idx": int(n == 1)} for n in range(4)]
        where, column = out / "nv-njb" / "SAT", "image_bytes"
    write_hub_dataset(where, [{**row, "question": f"Riddle {n}?"} for n, row in enumerate(rows)], column)
    broken = {"Riddle 2?"}

    def respond(request):
        if any(text in json.dumps(request) for text in broken):
            return 400, {"error": {"message": f"Incorrect key: {KEY}"}}
        return 200, completion("A")

    with scripted_server(respond, key=KEY) as server:
        arguments = {"model": "m", "url": server.url, "api_key_env": "MY_KEY", "out_folder": out, "limit": None}
        first = run_lmms_eval(name, python=os.environ["LMMS_EVAL_PYTHON"], **arguments)
        assert [sample.sample_id for sample in first.unanswered] == [f"{name}/2"]
        assert KEY not in repr(first) and KEY.encode() not in kept_bytes(out)
        assert "image_url" in json.dumps(server.requests[0])
        broken.clear()
        server.requests.clear()
        second = run_lmms_eval(name, python=os.environ["LMMS_EVAL_PYTHON"], **arguments)
    assert len(server.requests) == 1
    assert (second.score, second.unanswered) == (75, [])
    assert [(sample.reply, sample.score) for sample in second.samples] == [("A", 1), ("A", 0), ("A", 1), ("A", 1)]
    assert "Riddle 3?" in second.samples[3].prompt
