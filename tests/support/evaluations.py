"""A small benchmark in RoboAfford's layout, and a served model that can see where its targets are."""

import base64
import io
import json

import numpy as np
from PIL import Image

from groundmill.evaluation.harness.options import EvaluationRequest
from groundmill.evaluation.harness.run import EvaluationRun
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
