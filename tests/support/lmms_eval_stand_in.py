"""Run as `python -m lmms_eval`. It writes files shaped like those of lmms-eval 0.7.3, from the script in STAND_IN.

As the real one does, it caches failures, logs the hub's token, and exits with 0 after an error.
"""

import json
import os
import sqlite3
import sys
from pathlib import Path


def flag(name):
    return sys.argv[sys.argv.index(name) + 1]


def main():
    script_path = Path(os.environ["STAND_IN"])
    script = json.loads(script_path.read_text())
    print(f"\x1b[1mEvaluation tracker args: {{'token': {os.environ.get('HF_TOKEN')!r}}}\x1b[0m")
    cache, output = Path(flag("--use_cache")), Path(flag("--output_path"), "model")
    run = cache / "runs" / "0"
    run.mkdir(parents=True)
    known = set()
    if (cache / "cache.db").exists():
        known = {key for (key,) in sqlite3.connect(cache / "cache.db").execute("SELECT cache_key FROM responses")}
    database, asked = sqlite3.connect(run / "rank_0.db"), []
    database.execute("CREATE TABLE responses (cache_key TEXT PRIMARY KEY, response TEXT NOT NULL)")
    with (run / "rank_0.audit.jsonl").open("w") as audit, database:
        for task, samples in script["samples"].items():
            for number, sample in enumerate(samples):
                response = json.dumps(sample.pop("raw", sample["filtered_resps"]))
                if (key := f"{task}/{number}") not in known:
                    asked.append(key)
                    print(response)
                    print(json.dumps({"task_name": task, "doc_id": number, "response": response}), file=audit)
                    database.execute("INSERT INTO responses VALUES (?, ?)", (key, response))
    seen = {"arguments": sys.argv[1:], "asked": asked}
    seen["environment"] = {name: value for name, value in os.environ.items() if name.startswith(("OPENAI", "WANDB"))}
    script_path.with_name("seen.json").write_text(json.dumps(seen))
    if "error" in script:
        print(f"Error during evaluation: {script['error']}")
        return
    output.mkdir(parents=True)
    results = {"results": script["results"], "configs": {task: {} for task in script["samples"]}}
    (output / "20260101_000000_results.json").write_text(json.dumps(results))
    for task, samples in script["samples"].items():
        lines = [json.dumps({"doc_id": n, "input": f"question {n}", **each}) + "\n" for n, each in enumerate(samples)]
        (output / f"20260101_000000_samples_{task}.jsonl").write_text("".join(lines))


if __name__ == "__main__":
    main()
