"""The child process's protocol around a stand-in network, and the real package where an environment holds it."""

import argparse
import json
import os
import signal
import subprocess
import sys
import venv
from pathlib import Path

import pytest
import torch
from PIL import Image

from groundmill.annotators.backends import _grounding_dino_server
from groundmill.annotators.backends._grounding_dino_server import Refused, check_weights, read_checkpoint
from groundmill.annotators.backends.grounding_dino_pth import BERT_TOKENS, OriginalGroundingDinoDetector
from groundmill.errors import BadInput, GroundmillError
from groundmill.models.refs import ModelRef
from groundmill.records.geometry import unit_cxcywh_to_box
from groundmill.records.labels import Term
from tests.support.tiny_models import noise_image, tiny_bert_tokenizer

VOCABULARY = tiny_bert_tokenizer().get_vocab()
FIRST_LAYER = "backbone.0.patch_embed.proj.weight"

# Run as `python`, so that it is the real script's `serve` that answers. It finds a cup around an image's red pixels,
# and a banana around its green ones.
STAND_IN = f"""#!{sys.executable} -IS
import os, runpy, sys
print("a start-up banner", flush=True)
script, sys.argv = sys.argv[2], sys.argv[2:]

def model(size, rgb, token_ids):
    os.write(1, b'{{"error": "a library prints"}}\\n')
    sys.stderr.write("more warnings than a pipe holds\\n" * 4000)
    if {VOCABULARY["towel"]} in token_ids:
        raise ValueError("no towels")
    if {VOCABULARY["robot"]} in token_ids:
        sys.exit("out of memory")
    (width, height), logits, boxes = size, [], []
    for channel, token in enumerate([{VOCABULARY["cup"]}, {VOCABULARY["banana"]}]):
        ys, xs = zip(*(divmod(index, width) for index, value in enumerate(rgb[channel::3]) if value))
        x1, x2, y1, y2 = min(xs) / width, (max(xs) + 1) / width, min(ys) / height, (max(ys) + 1) / height
        boxes.append([(x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1])
        logits.append([channel if each == token else -9 for each in token_ids[:256]])
    return dict(token_logits=logits, unit_cxcywh=boxes)

runpy.run_path(script)["serve"](lambda path, device: model)
"""
IMAGE = Image.new("RGB", (200, 100))
IMAGE.paste((255, 0, 0), (20, 50, 60, 90))
IMAGE.paste((0, 255, 0), (150, 10, 200, 30))


def terms(*names):
    return [Term("front", name, "", "vlm") for name in names]


def write_vocabulary(folder):
    tokens = sorted(VOCABULARY, key=VOCABULARY.get)
    tokens += [f"[unused{index}]" for index in range(len(tokens), BERT_TOKENS)]
    (folder / "vocab.txt").write_text("\n".join(tokens) + "\n")


def detector_with(python, checkpoint):
    return OriginalGroundingDinoDetector(
        OriginalGroundingDinoDetector.Settings(python=str(python)), ModelRef(str(checkpoint), "rev")
    )


@pytest.fixture(autouse=True)
def _only_the_given_terms(monkeypatch):
    """The stand-in dies of the word "robot"."""
    monkeypatch.setattr("groundmill.annotators.interfaces.ABSORBING_NAMES", ())


@pytest.fixture
def checkpoint(tmp_path):
    write_vocabulary(tmp_path)
    return tmp_path / "dino.pth"


@pytest.fixture
def stand_in(tmp_path):
    (tmp_path / "python").write_text(STAND_IN)
    (tmp_path / "python").chmod(0o755)
    return tmp_path / "python"


def test_boxes_come_back_in_the_pixels_of_a_wide_image_from_every_caption(stand_in, checkpoint):
    long_vocabulary = terms("cup", *(f"x{number}" for number in range(150)), "banana", "Cup bowl")
    banana, cup = detector_with(stand_in, checkpoint).detect([IMAGE], long_vocabulary)[0]
    assert (banana.name, cup.name) == ("banana", "cup")
    assert (banana.score, cup.score) == pytest.approx((0.731, 0.5), abs=1e-3)
    assert banana.box == pytest.approx((150, 10, 200, 30), abs=1e-3)
    assert cup.box == pytest.approx((20, 50, 60, 90), abs=1e-3)


@pytest.mark.parametrize(
    ("name", "message", "is_restarted"),
    [("towel", "ValueError: no towels$", False), ("robot", r"ended with status 1\. out of memory$", True)],
)
def test_a_failure_costs_one_image(stand_in, checkpoint, name, message, is_restarted):
    detector = detector_with(stand_in, checkpoint)
    first_pid = detector._child.process.pid
    with pytest.raises(GroundmillError, match=message):
        detector.detect([IMAGE], terms(name))[0]
    assert [each.name for each in detector.detect([IMAGE], terms("cup"))[0]] == ["cup"]
    assert (detector._child.process.pid != first_pid) == is_restarted


def test_the_child_ends_with_its_input(stand_in, checkpoint):
    """Which is all that it sees of a parent that was killed."""
    detector = detector_with(stand_in, checkpoint)
    detector._child.process.stdin.close()
    assert detector._child.process.wait(timeout=30) == 0


def test_the_child_ends_with_its_detector(stand_in, checkpoint):
    process = detector_with(stand_in, checkpoint)._child.process
    assert process.returncode == -signal.SIGTERM


@pytest.mark.parametrize("installed", [{}, {"groundingdino_py": "0.4.0", "transformers": "5.27.1"}])
def test_an_unfit_environment_is_told_what_to_install(tmp_path, checkpoint, installed):
    venv.create(tmp_path / "env", symlinks=True)
    (packages,) = (tmp_path / "env" / "lib").glob("*/site-packages")
    for name, version in installed.items():
        (packages / f"{name}-{version}.dist-info").mkdir()
        (packages / f"{name}-{version}.dist-info" / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
    with pytest.raises(BadInput, match=r"env/bin/python lacks groundingdino-py or transformers 4\. .* pip install"):
        detector_with(tmp_path / "env" / "bin" / "python", checkpoint)


def test_python_must_be_a_program(checkpoint):
    with pytest.raises(BadInput, match="cannot be run"):
        detector_with("/no/python", checkpoint)


def test_another_vocabulary_is_refused(stand_in, checkpoint):
    checkpoint.with_name("vocab.txt").write_text("cup\nplate\n")
    with pytest.raises(BadInput, match=r"vocab\.txt is not the vocabulary of"):
        detector_with(stand_in, checkpoint)


def test_without_the_hub_the_message_says_where_the_vocabulary_goes(stand_in, tmp_path, monkeypatch):
    def offline(*arguments, **options):
        raise OSError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    with pytest.raises(BadInput, match=f"put a copy at {tmp_path / 'vocab.txt'}"):
        detector_with(stand_in, tmp_path / "dino.pth")


@pytest.mark.parametrize(
    ("content", "config_name"),
    [
        ({"model": {f"module.{FIRST_LAYER}": torch.zeros(96)}}, "GroundingDINO_SwinT_OGC"),
        ({"model": {FIRST_LAYER: torch.zeros(128)}, "args": argparse.Namespace(lr=1)}, "GroundingDINO_SwinB_cfg"),
        ({FIRST_LAYER: torch.zeros(128)}, "GroundingDINO_SwinB_cfg"),
    ],
)
def test_the_backbone_is_read_from_the_checkpoint(checkpoint, content, config_name):
    torch.save(content, checkpoint)
    found_name, weights = read_checkpoint(str(checkpoint))
    assert (found_name, list(weights)) == (config_name, [FIRST_LAYER])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"image_encoder.pos_embed": torch.zeros(1)}, "is not an original Grounding DINO checkpoint"),
        ({FIRST_LAYER: torch.zeros(192)}, "is not an original Grounding DINO checkpoint"),
        ([1, 2], "is not an original Grounding DINO checkpoint"),
        ({FIRST_LAYER: torch.zeros(96), "hook": os.getcwd}, "cannot be read as a checkpoint of plain tensors"),
    ],
)
def test_another_kind_of_checkpoint_is_refused(checkpoint, content, message):
    torch.save(content, checkpoint)
    with pytest.raises(Refused, match=message):
        read_checkpoint(str(checkpoint))


@pytest.mark.parametrize("head", [{}, {"head": torch.zeros(3)}])
def test_no_weight_is_left_random(head):
    weights = {"label_enc.weight": torch.zeros(1), "body": torch.zeros(1)} | head
    with pytest.raises(Refused, match="head is missing or has another shape"):
        check_weights("dino.pth", weights, {"body": torch.zeros(1), "head": torch.zeros(2)})


# Saves random weights, and what the package's own tokenizer, image loader and network make of a caption with them.
REFERENCE = """
import importlib, json, sys, torch, transformers
from groundingdino.models import build_model
from groundingdino.util import get_tokenlizer
from groundingdino.util.inference import load_image

get_tokenlizer.get_tokenlizer = lambda name: transformers.BertTokenizerFast("vocab.txt")
get_tokenlizer.get_pretrained_language_model = lambda name: transformers.BertModel(transformers.BertConfig())
torch.manual_seed(0)
network = build_model(importlib.import_module("groundingdino.config." + sys.argv[1])).eval()
with torch.no_grad():
    network.transformer.decoder.norm.weight *= 0.1  # or every score would be 0 or 1
    output = network(load_image("picture.png")[1][None], captions=["red cup . plate ."])
weights = {"module." + name: tensor for name, tensor in network.state_dict().items()}
torch.save({"model": weights | {"module.label_enc.weight": torch.zeros(1)}}, "dino.pth")
with open("reference.json", "w") as file:
    json.dump([output["pred_logits"][0].sigmoid().tolist(), output["pred_boxes"][0].tolist()], file)
"""


@pytest.mark.slow
@pytest.mark.skipif(not os.environ.get("GROUNDINGDINO_PYTHON"), reason="GROUNDINGDINO_PYTHON is not set")
@pytest.mark.parametrize("config_name", _grounding_dino_server.CONFIGS.values())
def test_the_real_package_gives_what_it_gives_alone(tmp_path, checkpoint, config_name):
    python = Path(os.environ["GROUNDINGDINO_PYTHON"]).absolute()
    image = noise_image(640, 48)  # a strip, since a square would take a CPU ten times as long
    image.save(tmp_path / "picture.png")
    subprocess.run([python, "-I", "-c", REFERENCE, config_name], cwd=tmp_path, check=True)
    probabilities, boxes = map(torch.tensor, json.loads((tmp_path / "reference.json").read_text()))
    boxes = torch.tensor([unit_cxcywh_to_box(box, image.size) for box in boxes.tolist()])
    scores = {"red cup": probabilities[:, 1:3].mean(1), "plate": probabilities[:, 4]}

    found = detector_with(python, checkpoint).detect([image], terms("red cup", "plate"))[0]
    checkpoint.unlink()  # most of a gigabyte
    assert len({round(each.score, 3) for each in found}) > 10
    for each in found:
        is_same_box = (boxes - torch.tensor(each.box)).abs().amax(1) < 0.01
        assert (is_same_box & ((scores[each.name] - each.score).abs() < 1e-5)).any()
