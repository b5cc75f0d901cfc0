"""Running lmms-eval in its own environment, and bringing its results back. Written against lmms-eval 0.7.3."""

import math
import os
import re
import shutil
import sqlite3
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from groundmill.errors import BadInput, GroundmillError, one_line
from groundmill.evaluation.benchmarks.ace_suite import SUITE, ByLmmsEval
from groundmill.models.refs import best_device
from groundmill.models.vlm.providers import read_key
from groundmill.util.child_process import ChildProcess
from groundmill.util.progress import log
from groundmill.util.text_files import parse_json, read_text

# lmms-eval puts this in place of a reply that never came, and then scores and caches it.
_FAILURE_PREFIX = "[LMMS_EVAL_"
_QUIET = {"WANDB_MODE": "disabled", "HF_HUB_DISABLE_TELEMETRY": "1", "DO_NOT_TRACK": "1", "PYTHONUNBUFFERED": "1"}
_PRINT_VERSION = "import importlib.metadata as m; print(m.version('lmms-eval'))"
# Where the tasks keep a sample's score. The second is VSI's mean relative accuracy.
_SCORE_KEYS = ("accuracy", "MRA:.5:.95:.05", "is_correct", "score")
_COLOURS = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


@dataclass(frozen=True)
class LmmsSample:
    sample_id: str  # TASK/NUMBER
    task: str
    prompt: str
    reply: str | None  # None: there was no reply, and `failure` says why
    failure: str | None
    score: float | None  # 0..1, where the task gives one


@dataclass(frozen=True)
class LmmsResult:
    version: str
    rule: str
    score: float  # times 100. It counts unanswered questions as replies, so it means nothing if there are any.
    metrics: dict[str, float]  # by TASK/METRIC, on lmms-eval's own scales
    samples: list[LmmsSample]

    @property
    def unanswered(self) -> list[LmmsSample]:
        return [sample for sample in self.samples if sample.reply is None]


def run_lmms_eval(
    name: str, *, python: str, model: str, url: str | None, api_key_env: str | None, out_folder: Path, limit: int | None
) -> LmmsResult:
    """`out_folder` keeps the log and the replies for the next run, so it must belong to one set of weights."""
    entry = SUITE.get(name)
    if not isinstance(entry, ByLmmsEval):
        raise BadInput(f"{name} is not one of the benchmarks that lmms-eval runs.")
    if limit is not None and limit < 1:
        raise BadInput(f"The limit must be at least 1, not {limit}.")
    environment, hide_secrets = _environment(url, api_key_env)
    program, version = _find_lmms_eval(python, environment)
    command = [program, "-m", "lmms_eval", *_model_arguments(model, url), "--tasks", ",".join(entry.tasks)]
    command += ["--limit", str(limit)] if limit else []

    out_folder.mkdir(parents=True, exist_ok=True)
    log_file, kept_cache = out_folder / "lmms-eval.log", out_folder / "cache.db"
    log(f"lmms-eval {version} is running {entry.title}. Its progress is in {log_file}")
    # Its own files quote a server's errors, which may quote the key, so only cleaned parts of them are kept.
    with tempfile.TemporaryDirectory(prefix="groundmill-lmms-") as scratch:
        cache, output = Path(scratch, "cache"), Path(scratch, "output")
        cache.mkdir()
        if kept_cache.exists():
            shutil.copy(kept_cache, cache)
        command += ["--log_samples", "--output_path", str(output), "--use_cache", str(cache)]
        try:
            status, last_words = _run(command, environment, log_file, hide_secrets)
        finally:
            _keep_replies(cache, kept_cache)
        results = next(output.rglob("*_results.json"), None)
        if status or results is None:  # it exits with 0 after most errors
            raise GroundmillError(f"lmms-eval gave no result for {entry.title}: {last_words} (see {log_file})")
        try:
            return _read_result(entry, version, results, _failures(cache), hide_secrets)
        except (KeyError, TypeError, ValueError, ZeroDivisionError, OSError) as error:
            raise GroundmillError(
                f"lmms-eval {version}'s results cannot be read ({one_line(error)}). Version 0.7.3 is known to work."
            ) from error


def _environment(url: str | None, api_key_env: str | None) -> tuple[dict[str, str], Callable[[str], str]]:
    # A key meant for OpenAI must not reach another server. lmms-eval's log also prints the hub's token.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OPENAI_")} | _QUIET
    key = read_key(api_key_env) if url and api_key_env else None
    if url:
        environment |= {"OPENAI_API_BASE": url, "OPENAI_API_KEY": key or "none"}

    def hide_secrets(text: str) -> str:
        for secret in filter(None, (key, environment.get("HF_TOKEN"))):
            text = text.replace(secret, "[key]")
            # lmms-eval cuts a server's error short, which can leave the start of a key at its end.
            if (start := text.rfind(secret[:12])) >= 0 and secret.startswith(text[start:]):
                text = text[:start] + "[key]"
        return text

    return environment, hide_secrets


def _find_lmms_eval(python: str, environment: dict[str, str]) -> tuple[str, str]:
    """The program and its lmms-eval's version, which the results themselves give only as a git commit."""
    advice = "Set evaluation.lmms_eval_python to the python of an environment that has lmms-eval."
    if (found := shutil.which(Path(python).expanduser())) is None:
        raise BadInput(f"{python} is not a program. {advice}")
    program = str(Path(found).absolute())  # not resolved: a virtual environment's python is a symlink
    try:
        asked = subprocess.run([program, "-c", _PRINT_VERSION], env=environment, capture_output=True, text=True)
    except OSError as error:
        raise BadInput(f"{python} cannot be started ({error.strerror}). {advice}") from error
    if asked.returncode or not asked.stdout.strip():
        raise BadInput(f"{python} has no lmms-eval. {advice}")
    return program, asked.stdout.split()[-1]


def _model_arguments(model: str, url: str | None) -> list[str]:
    if url is None and Path(model).is_dir():
        model = str(Path(model).absolute())
    if re.search(r"""[,'"\[\]{}]""", model):  # it would split the arguments there, or fail to
        raise BadInput(f"lmms-eval cannot take a model whose name or path has a comma, quote or bracket: {model}")
    if url is None:
        device = best_device()  # left alone, it assumes CUDA
        placement = "" if device == "cuda" else f",device={device},device_map={device}"
        return ["--model", "huggingface", "--model_args", f"pretrained={model}{placement}"]
    no_proxy = ",httpx_trust_env=false" if urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1") else ""
    return ["--model", "openai", "--model_args", f"model={model}{no_proxy}"]


def _run(
    command: list[str], environment: dict[str, str], log_file: Path, hide: Callable[[str], str]
) -> tuple[int, str]:
    """Its exit status, and the last thing that it said."""
    last_words = "it printed nothing"
    # In the log's folder, so that no file of the user's is imported in place of a library.
    output: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "errors": "backslashreplace"}
    child = ChildProcess(command, cwd=log_file.parent, env=environment, encoding="utf-8", **output)
    try:
        with log_file.open("w", encoding="utf-8", buffering=1) as file:
            for line in child.process.stdout:
                if text := hide(_COLOURS.sub("", line).rstrip()):
                    file.write(text + "\n")
                    last_words = text
        return child.process.wait(), last_words[-400:]
    finally:
        child.stop()


def _keep_replies(cache: Path, kept_cache: Path) -> None:
    """Without the failures, so that a rerun asks those again; and with the replies of a run whose scoring crashed."""
    for path in cache.rglob("*.db"):
        with closing(sqlite3.connect(path)) as source, closing(sqlite3.connect(kept_cache)) as kept, kept:
            for (schema,) in source.execute("SELECT sql FROM sqlite_master WHERE name = 'responses'").fetchall():
                kept.execute(schema.replace("CREATE TABLE", "CREATE TABLE IF NOT EXISTS", 1))
                rows = source.execute("SELECT * FROM responses WHERE instr(response, ?) = 0", [_FAILURE_PREFIX])
                blanks = ",".join("?" * len(rows.description))
                kept.executemany(f"INSERT OR IGNORE INTO responses VALUES ({blanks})", rows)


def _failures(cache: Path) -> dict[str, str]:
    """From the cache's log of raw replies: in the sample files, a task's filter can turn a failure into a letter."""
    failures = {}
    for record in (record for path in cache.rglob("*.audit.jsonl") for record in _records(path)):
        reply = parse_json(record["response"], "a reply in lmms-eval's cache")
        if reply is None or str(reply).startswith(_FAILURE_PREFIX):
            failures[f"{record['task_name']}/{record['doc_id']}"] = reply or "the server sent no text"
    return failures


def _records(path: Path) -> Iterator[dict[str, Any]]:
    with path.open("rb") as file:
        yield from (parse_json(line, path.name) for line in file)


def _read_result(
    entry: ByLmmsEval, version: str, path: Path, failures: dict[str, str], hide: Callable[[str], str]
) -> LmmsResult:
    results = parse_json(read_text(path), path.name)
    metrics = {
        f"{task}/{key.rpartition(',')[0]}": float(value)  # the key is METRIC,FILTER
        for task, values in results["results"].items()
        for key, value in values.items()
        if "," in key and "_stderr" not in key and isinstance(value, int | float) and math.isfinite(value)
    }
    # SITE's two halves are pooled, by the denominators that each one used.
    is_pooled, samples = len(entry.tasks) > 1, []
    weights = dict.fromkeys(entry.tasks, 0.0 if is_pooled else 1.0)
    for task in results["configs"]:
        for record in _records(path.with_name(path.name.replace("results.json", f"samples_{task}.jsonl"))):
            sample_id, reply = f"{task}/{record['doc_id']}", record.get("resps", record["filtered_resps"])
            while isinstance(reply, list):
                reply = reply[0]
            if failure := failures.get(sample_id, reply if reply.startswith(_FAILURE_PREFIX) else None):
                samples.append(LmmsSample(sample_id, task, record["input"], None, hide(failure), None))
            else:
                samples.append(LmmsSample(sample_id, task, record["input"], reply, None, _score(record, entry)))
            if is_pooled:
                weights[task] += record[entry.headline]["total"]
    total = sum(metrics[f"{task}/{entry.headline}"] * weight for task, weight in weights.items())
    score = total / sum(weights.values())
    rule = f"lmms-eval {version}: {entry.headline} of {' and '.join(entry.tasks)}"
    return LmmsResult(version, rule, 100 * score / entry.full_score, metrics, samples)


def _score(record: dict[str, Any], entry: ByLmmsEval) -> float | None:
    value = record.get(entry.headline)
    if not isinstance(value, dict):
        return None if value is None else float(value)
    if "overall" in value:  # SITE's headline can be negative, and the plain accuracy is beside it
        return float(record["accuracy"]["overall"])
    return next((float(value[key]) for key in _SCORE_KEYS if value.get(key) is not None), None)
