"""Verdicts as the lake holds them, and as Potato saves them. They are test data."""

import json
import os

import numpy as np

from groundmill.records.review import Mark, Review
from groundmill.review.project import write_project
from tests.support.builders import HEIGHT, WIDTH

LEFT, MIDDLE, RIGHT = (10, 10, 60, 60), (150, 50, 200, 100), (300, 100, 350, 150)


def said(verdict, name, box=None, *marks, by="ann", project="p", at=0.0, frame_id="f"):
    marks = (Mark(name, box),) if verdict == "accepted" else marks
    where = ("data", "0", frame_id, WIDTH, HEIGHT)
    return Review(*where, "random", project, by, at, f"{name}{box}", name, box, verdict, marks)


def send(lake, out, count=1, sample="random"):
    return write_project(lake, out, count, sample, None, 0)


def ids_of(item, text):
    return [each.id for each in item.expressions if each.text == text]


def region(item, box, **attributes):
    x1, y1, x2, y2 = np.divide(box, (item.width, item.height) * 2)
    return {
        "type": "bbox",
        "coordinates": {"x": x1, "y": y1, "width": x2 - x1, "height": y2 - y1},
        "attributes": attributes,
    }


def accepting(item, *texts):
    return {each.id: [region(item, each.box)] for each in item.expressions if each.text in texts}


def save(project, item, by="ann", at_s=1000, **answers):
    path = project / "verdicts" / by / "user_state.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    values = {item.id: [[{"schema": "grounding", "name": "_data"}, json.dumps(answers)]]}
    path.write_text(json.dumps({"user_id": by, "instance_id_to_label_to_value": values}))
    os.utime(path, (at_s, at_s))
    return path
