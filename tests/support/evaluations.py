"""A small benchmark in RoboAfford's layout, and a served model that can see where its targets are."""

import base64
import io
import json
import shutil
from pathlib import Path

import numpy as np
from PIL import Image

from groundmill.evaluation.harness.options import EvaluationRequest
from groundmill.evaluation.harness.run import EvaluationRun
from groundmill.executor import InlineExecutor
from groundmill.models.vlm import Response
from groundmill.settings.workspace import Workspace
from tests.support.scripted_server import completion

SIZE = (200, 100)
SUBSETS = ("object reference", "object affordance")


def target_box(number):
    """No two of the first 40 overlap, and none covers the centre."""
    left, top = 20 * (number % 10) + 2, (2, 22, 62, 82)[number // 10]
    return left, top, left + 16, top + 16


def write_pointing_benchmark(folder, count):
    """Question N is about image N, in which the target is the white square."""
    for name in ("images", "masks"):
        (folder / name).mkdir(parents=True)
    rows = []
    for number in range(count):
        image = Image.new("L", SIZE)
        image.paste(255, target_box(number))
        image.save(folder / f"masks/{number}.png")
        image.convert("RGB").save(folder / f"images/{number}.png")
        question = f"Find square {number}. Your answer should be formatted as a list of tuples, between 0 and 1."
        names = dict.fromkeys(("img", "mask"), f"{number}.png")
        rows.append(names | {"category": SUBSETS[number % 2], "question": question})
    (folder / "annotations_normxy.json").write_text(json.dumps(rows))
    return folder


def number_asked(request):
    return int(request["messages"][0]["content"][-1]["text"].split()[2].rstrip("."))


def looking(request):
    """Points at the white square of the image that it is really shown."""
    url = request["messages"][0]["content"][0]["image_url"]["url"]
    rows, columns = np.nonzero(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))).convert("L"))
    return 200, completion(f"[({columns.mean() / SIZE[0]:.3f}, {rows.mean() / SIZE[1]:.3f})]")


def served(server, name="m", **options):
    return {"name": f"openai:{name}", "url": server.url, **options}


def evaluate(folder, benchmarks, **request):
    """In process, with the workspace in `folder`."""
    benchmarks = {name: data and str(data) for name, data in benchmarks.items()}
    return EvaluationRun(EvaluationRequest(benchmarks=benchmarks, **request), Workspace.open_or_default(folder)).run()


ERQA = {
    "results": {"erqa": {"alias": "erqa", "erqa_acc,none": 0.5, "erqa_acc_stderr,none": "N/A"}},
    "samples": {
        "erqa": [
            {"filtered_resps": "A", "erqa_acc": {"pred": "A", "is_correct": True}},
            {"filtered_resps": "B", "erqa_acc": {"pred": "B", "is_correct": False}},
        ]
    },
}


def install_lmms_stand_in(folder, monkeypatch):
    """Python programs started from here find it as lmms-eval. It does what script.json in `folder` says."""
    site = folder / "site"
    (site / "lmms_eval-0.7.3.dist-info").mkdir(parents=True)
    (site / "lmms_eval-0.7.3.dist-info" / "METADATA").write_text("Name: lmms_eval\nVersion: 0.7.3\n")
    shutil.copy(Path(__file__).with_name("lmms_eval_stand_in.py"), site / "lmms_eval.py")
    monkeypatch.setenv("PYTHONPATH", str(site))
    monkeypatch.setenv("STAND_IN", str(folder / "script.json"))


class ScriptedExecutor(InlineExecutor):
    """Loads no model. `reply_of` takes the precision that one would have computed in."""

    def __init__(self, reply_of, precision="fp32"):
        self._reply_of, self._precision = reply_of, precision

    def default_precision(self):
        return self._precision

    def map(self, workers, items):
        reply = self._reply_of(workers[0]._model.precision)
        yield from (dict.fromkeys(batch, Response(reply)) for batch in items)
