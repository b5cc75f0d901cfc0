"""The original SAM backend against the transformers one, on the same weights."""

import json
import os
import re
import sys

import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from transformers import SamConfig, SamImageProcessor, SamModel, SamProcessor

from groundmill.annotators.backends.sam import SamSegmenter
from groundmill.annotators.backends.sam_pth import OriginalSamSegmenter, network_for
from groundmill.errors import BadInput
from groundmill.models.refs import ModelRef, pin
from groundmill.settings.schema import StageSettings
from tests.support.tiny_models import noise_image

segment_anything = pytest.importorskip("segment_anything")

# From transformers' names to Meta's, in order.
RENAMES = [
    (r"^vision_encoder\.layers", "image_encoder.blocks"),
    (r"^vision_encoder", "image_encoder"),
    (r"patch_embed\.projection", "patch_embed.proj"),
    (r"neck\.conv1", "neck.0"),
    (r"neck\.layer_norm1", "neck.1"),
    (r"neck\.conv2", "neck.2"),
    (r"neck\.layer_norm2", "neck.3"),
    (r"mask_embed\.conv1", "mask_downscaling.0"),
    (r"mask_embed\.layer_norm1", "mask_downscaling.1"),
    (r"mask_embed\.conv2", "mask_downscaling.3"),
    (r"mask_embed\.layer_norm2", "mask_downscaling.4"),
    (r"mask_embed\.conv3", "mask_downscaling.6"),
    (r"upscale_conv1", "output_upscaling.0"),
    (r"upscale_layer_norm", "output_upscaling.1"),
    (r"upscale_conv2", "output_upscaling.3"),
    (r"\.layer_norm", ".norm"),
    (r"\.point_embed\.", ".point_embeddings."),
    (r"(mlps\.\d|iou_prediction_head)\.layers\.0", r"\1.layers.1"),
    (r"\.proj_in", ".layers.0"),
    (r"\.proj_out", ".layers.2"),
    (r".*\.positional_embedding", "prompt_encoder.pe_layer.positional_encoding_gaussian_matrix"),
]
BOXES = [(10.0, 5.0, 60.0, 50.0), (40.5, 30.0, 88.0, 85.5), (0.0, 0.0, 30.0, 90.0)]


def save_as_original(folder, path):
    weights = {}
    for name, tensor in load_file(f"{folder}/model.safetensors").items():
        for pattern, replacement in RENAMES:
            name = re.sub(pattern, replacement, name)
        weights[name] = tensor
    torch.save(weights, path)
    return ModelRef(str(path), "rev")


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """One tiny SAM in both layouts."""
    folder = tmp_path_factory.mktemp("sam")
    vision = {"hidden_size": 32, "mlp_dim": 128, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = SamConfig(
        vision_config=vision | {"global_attn_indexes": [1], "image_size": 256},
        prompt_encoder_config={"image_size": 256},
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        network = SamModel(config)
        # As initialised, the position tables are zero and the masks hardly depend on the image.
        for weight in network.parameters():
            if weight.ndim > 1:
                torch.nn.init.normal_(weight, std=0.1)
    network.save_pretrained(folder)
    SamProcessor(SamImageProcessor()).save_pretrained(folder)
    return ModelRef(str(folder), "rev"), save_as_original(folder, folder / "sam.pth")


def differences(segmenters, picture, boxes):
    """For each box, how many pixels the two masks differ in, their IoU, and the gap between the scores."""
    ours, theirs = (segmenter.segment(picture, boxes) for segmenter in segmenters)
    assert len({mask.tobytes() for mask, _ in ours}) == len(boxes)
    assert {mask.shape for mask, _ in ours} == {(picture.height, picture.width)}
    return [
        (int((a ^ b).sum()), float((a & b).sum() / (a | b).sum()), abs(score_a - score_b))
        for (a, score_a), (b, score_b) in zip(ours, theirs, strict=True)
    ]


@pytest.mark.parametrize(("size_px", "picture_size"), [(None, (150, 90)), (128, (90, 150)), (320, (151, 97))])
def test_both_backends_give_the_same_masks(models, size_px, picture_size):
    settings = StageSettings(image_size_px=size_px, batch_size=2, precision="fp32")
    segmenters = OriginalSamSegmenter(settings, models[1]), SamSegmenter(settings, models[0])
    for pixels, _, score_gap in differences(segmenters, noise_image(*picture_size), BOXES):
        assert pixels <= 2 and score_gap < 1e-4  # a logit at zero may round either way


def test_boxes_are_decoded_a_batch_at_a_time(models):
    segmenter = OriginalSamSegmenter(StageSettings(image_size_px=128, batch_size=2), models[1])
    shapes = []
    segmenter._sam._network.mask_decoder.register_forward_hook(lambda _, __, output: shapes.append(output[0].shape))
    segmenter.segment(noise_image(150, 90), BOXES)
    assert shapes == [(2, 1, 32, 32), (1, 1, 32, 32)]


@pytest.mark.parametrize("kind", ["vit_b", "vit_l", "vit_h"])
def test_each_published_size_is_recognised(kind):
    def outline(network):
        blocks = [(block.window_size, block.attn.num_heads, block.norm1.eps) for block in network.image_encoder.blocks]
        return blocks, {name: tensor.shape for name, tensor in network.state_dict().items()}

    with torch.device("meta"):
        published = segment_anything.sam_model_registry[kind]()
    assert outline(network_for(published.state_dict(), None)) == outline(published)


@pytest.mark.parametrize(
    "change",
    [
        lambda weights: {"model": weights},
        lambda weights: list(weights.values()),
        lambda weights: {name: tensor for name, tensor in weights.items() if "iou_token" not in name},
        lambda weights: weights | {"mask_decoder.hf_token.weight": torch.zeros(1, 256)},
        lambda weights: weights | {"mask_decoder.mask_tokens.weight": torch.zeros(5, 256)},
    ],
    ids=["nested", "list", "missing", "spare", "reshaped"],
)
def test_another_kind_of_checkpoint_is_refused(models, tmp_path, change):
    torch.save(change(torch.load(models[1].name)), tmp_path / "other.pth")
    with pytest.raises(BadInput, match=r"other\.pth is not an original SAM checkpoint"):
        OriginalSamSegmenter(StageSettings(), ModelRef(str(tmp_path / "other.pth"), "rev"))


def test_a_checkpoint_cannot_run_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save(Payload(), tmp_path / "sam.pth")
    with pytest.raises(BadInput, match="cannot be read as a checkpoint of plain tensors"):
        OriginalSamSegmenter(StageSettings(), ModelRef(str(tmp_path / "sam.pth"), "rev"))
    assert not (tmp_path / "ran").exists()


def test_a_missing_package_names_its_extra(models, monkeypatch):
    monkeypatch.setitem(sys.modules, "segment_anything", None)
    with pytest.raises(BadInput, match=r"pip install '\.\[segment-anything\]'"):
        OriginalSamSegmenter(StageSettings(), models[1])


@pytest.mark.slow
@pytest.mark.skipif(not os.environ.get("COMPARE_REAL_SAM"), reason="COMPARE_REAL_SAM is not set")
def test_real_weights_give_the_same_masks(shared_data, tmp_path):
    hub_model, settings = (
        pin("facebook/sam-vit-base", None, download=True),
        StageSettings(image_size_px=512, precision="fp32"),
    )
    original = save_as_original(hub_model.folder(), tmp_path / "sam_vit_b.pth")
    segmenters = OriginalSamSegmenter(settings, original), SamSegmenter(settings, hub_model)
    folder = shared_data / "labelled" / "coco-val"
    coco = json.loads((folder / "instances.json").read_text())
    rows = []
    for image in coco["images"][:2]:
        boxes = [each["bbox"] for each in coco["annotations"] if each["image_id"] == image["id"]]
        picture = Image.open(folder / "images" / image["file_name"]).convert("RGB")
        rows += differences(segmenters, picture, [(x, y, x + w, y + h) for x, y, w, h in boxes])
    pixels, ious, score_gaps = zip(*rows, strict=True)
    print(f"{len(rows)} masks, {sum(pixels)} pixels differ, IoU >= {min(ious):.6f}, score gap <= {max(score_gaps):.1e}")
    assert min(ious) > 0.999 and max(score_gaps) < 1e-4
