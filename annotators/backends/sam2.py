"""SAM 2.1: a mask for each box, and the same object's mask in other images."""

from collections import OrderedDict
from collections.abc import Iterator, Sequence
from typing import Any

from PIL import Image

from groundmill.annotators.backends._networks import check_type, encoded_once, inference, load_network
from groundmill.annotators.interfaces import Tracker
from groundmill.imaging.masks import Mask
from groundmill.models.refs import ModelRef, autocast
from groundmill.records.geometry import Box
from groundmill.settings.base import Text
from groundmill.settings.schema import StageSettings

CACHED_IMAGES = 48  # one camera's keyframes, each encoded once for all of its objects
_CORNER_LABELS = (2, 3)  # a box is prompted as two points of these kinds


class MemoryTracker(Tracker):
    """SAM 2's way of following an object, which SAM 3's tracker shares."""

    needs_model = True
    follows_precision = True

    def __init__(self, settings: StageSettings, model: ModelRef, network: Any, session_class: Any) -> None:
        from transformers import AutoImageProcessor

        super().__init__(settings, model)
        self._network, self._session_class = network, session_class
        self._images = AutoImageProcessor.from_pretrained(model.folder())
        self._features: OrderedDict[str, dict[str, Any]] = OrderedDict()

    @inference
    def segment(self, image: Image.Image, boxes: Sequence[Box]) -> list[tuple[Mask, float]]:
        if not boxes:
            return []
        network, results = self._network, list[tuple[Mask, float]]()
        *fine, coarse = self._encoded(image)["vision_feats"]
        levels = zip([*fine, coarse + network.no_memory_embedding], network.backbone_feature_sizes, strict=True)
        *fine, coarse = (level.permute(1, 2, 0).unflatten(2, size) for level, size in levels)
        for batch in self._scaled(boxes, image)[None].split(self.settings.batch_size, dim=1):
            sparse, dense = network.prompt_encoder(None, None, batch, None)
            logits, scores, *_ = network.mask_decoder(
                image_embeddings=coarse,
                image_positional_embeddings=network.get_image_wide_positional_embeddings(),
                sparse_prompt_embeddings=sparse,
                dense_prompt_embeddings=dense,
                multimask_output=False,
                high_resolution_features=fine,
            )
            results += zip((_mask_of(each, image) for each in logits[0]), scores[0, :, 0].tolist(), strict=True)
        return results

    def follow(self, image: Image.Image, box: Box, others: Sequence[Image.Image]) -> Iterator[tuple[Mask, float]]:
        import torch

        device = self._network.device
        # It gets no pixels: each image's features are put in its cache just before they are wanted.
        devices = {"inference_device": device, "inference_state_device": device}
        session = self._session_class(video=torch.empty(1 + len(others), 0), dtype=torch.float32, **devices)
        corners = {
            "point_coords": self._scaled([box], image).view(1, 1, 2, 2),
            "point_labels": torch.tensor([[_CORNER_LABELS]], dtype=torch.int32),
        }
        session.add_point_inputs(session.obj_id_to_idx(0), 0, corners)
        session.obj_with_new_inputs = [0]
        self._step(session, 0, image, remember=True)
        for index, each in enumerate(others, start=1):
            yield self._step(session, index, each, remember=index < len(others))

    @inference
    def _step(self, session: Any, index: int, image: Image.Image, *, remember: bool) -> tuple[Mask, float]:
        # Each remembered frame adds to the cost of every step. Keyframes are far apart, so it keeps the first and last.
        session.output_dict_per_obj[0]["non_cond_frame_outputs"].pop(index - 2, None)
        session.cache.cache_vision_features(index, self._encoded(image))
        output = self._network(session, frame_idx=index, run_mem_encoder=remember)
        logits = output.pred_masks[0]
        # The video model reports no IoU. A real object's outline hardly moves when the threshold does.
        stability = (logits > 1).sum() / (logits > -1).sum().clamp(min=1)
        return _mask_of(logits, image), (stability * output.object_score_logits.sigmoid()).item()

    def _encoded(self, image: Image.Image) -> dict[str, Any]:
        return encoded_once(image, self._encode, self._features, CACHED_IMAGES)

    def _encode(self, image: Image.Image) -> dict[str, Any]:
        side_px, device = self._network.config.image_size, self._network.device
        pixels = self._images(image, size={"height": side_px, "width": side_px}, return_tensors="pt").pixel_values
        # Only the image encoder runs in bf16, which would move a box's corners by pixels.
        with autocast(device, self.settings.precision):
            output = self._network.get_image_features(pixels.to(device), return_dict=True)
        return {
            "vision_feats": [level.float() for level in output.fpn_hidden_states],
            "vision_pos_embeds": [output.fpn_position_encoding[-1].float()],  # only the coarsest is read
        }

    def _scaled(self, boxes: Sequence[Box], image: Image.Image) -> Any:
        import torch

        scaled = torch.tensor(boxes, dtype=torch.float32) * self._network.config.image_size
        return (scaled / torch.tensor(image.size * 2)).to(self._network.device)


def _mask_of(logits: Any, image: Image.Image) -> Mask:
    from torch.nn.functional import interpolate

    return (interpolate(logits[None].float(), image.size[::-1], mode="bilinear")[0, 0] > 0).cpu().numpy()


class Sam2Tracker(MemoryTracker):
    name = "sam2"

    class Settings(StageSettings):
        model: Text | None = "facebook/sam2.1-hiera-tiny"
        image_size_px: int | None = 512
        batch_size: int = 32
        gpu_share: float = 0.25

    def __init__(self, settings: Settings, model: ModelRef) -> None:
        from transformers import Sam2VideoConfig, Sam2VideoInferenceSession, Sam2VideoModel

        from groundmill.annotators.backends._sam2_attention import fold_memory_attention

        check_type(model, ["sam2_video"], "a SAM 2 video checkpoint")
        config = Sam2VideoConfig.from_pretrained(model.folder())
        if side_px := settings.image_size_px:  # half the side is a quarter of the work
            config.image_size = config.prompt_encoder_config.image_size = side_px
            config.vision_config.backbone_feature_sizes = [[side_px // stride] * 2 for stride in (4, 8, 16)]
            config.memory_attention_rope_feat_sizes = [side_px // 16] * 2
        network = load_network(Sam2VideoModel, model, config=config)
        if network.device.type == "cpu" and config.memory_attention_num_attention_heads == 1:
            fold_memory_attention(network)
        super().__init__(settings, model, network, Sam2VideoInferenceSession)
