"""The real model classes, tiny and with seeded random weights, saved in the layout of their hub checkpoints."""

import string
from pathlib import Path

import numpy as np
import torch
import transformers
from PIL import Image
from tokenizers.pre_tokenizers import ByteLevel

SAM3_SIDE_PX = 112
_WORDS = ["red", "blue", "cup", "plate", "bowl", "banana", "towel", "robot", "arm"]


def noise_image(width, height):
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (height, width, 3), dtype=np.uint8))


def tiny_bert_tokenizer():
    """Knows a few words and spells out the rest. Grounding DINO hard-codes BERT's ids for its delimiters."""
    tokens = [f"[unused{index}]" for index in range(1030)]
    fixed = {0: "[PAD]", 100: "[UNK]", 101: "[CLS]", 102: "[SEP]", 103: "[MASK]", 1012: ".", 1029: "?"}
    for index, token in fixed.items():
        tokens[index] = token
    characters = string.ascii_lowercase + string.digits
    tokens += [*_WORDS, *"-'", *characters, *(f"##{character}" for character in characters)]
    return transformers.BertTokenizer(vocab={token: index for index, token in enumerate(tokens)})


def save_tiny_grounding_dino(folder):
    tokenizer = tiny_bert_tokenizer()
    config = transformers.GroundingDinoConfig(
        backbone_config=transformers.SwinConfig(
            embed_dim=8, depths=[1, 1, 1, 1], num_heads=[1, 1, 1, 1], window_size=2, out_indices=[2, 3, 4]
        ),
        text_config=transformers.BertConfig(
            vocab_size=len(tokenizer), hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=16
        ),
        d_model=32,
        num_queries=12,
        encoder_layers=1,
        decoder_layers=2,
        encoder_ffn_dim=32,
        decoder_ffn_dim=32,
        encoder_attention_heads=2,
        decoder_attention_heads=2,
    )
    _seeded(transformers.GroundingDinoForObjectDetection, config).save_pretrained(folder)
    images = transformers.GroundingDinoImageProcessor(size={"shortest_edge": 128, "longest_edge": 224})
    transformers.GroundingDinoProcessor(images, tokenizer).save_pretrained(folder)
    return Path(folder)


def save_tiny_sam3(folder):
    """Like facebook/sam3, a video model: the detector and the tracker in one file, sharing one backbone."""
    alphabet = sorted(ByteLevel.alphabet())
    tokens = [*alphabet, *(f"{character}</w>" for character in alphabet), "<|startoftext|>", "<|endoftext|>"]
    tokenizer = transformers.CLIPTokenizer(vocab={token: index for index, token in enumerate(tokens)}, merges=[])
    # With the usual small weights, the outputs would hardly depend on the image, the box or the text.
    layers = {"hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 32, "initializer_range": 0.2}
    vision = {
        "backbone_config": {
            **layers,
            "model_type": "sam3_vit_model",
            "num_hidden_layers": 2,
            "global_attn_indexes": [1],
            "window_size": 4,
            "image_size": SAM3_SIDE_PX,
            "pretrain_image_size": 56,
        },
        "fpn_hidden_size": 128,  # transformers fixes a memory's width at 64, and this must be a multiple of it
        "initializer_range": 0.2,
        "backbone_feature_sizes": [[32, 32], [16, 16], [8, 8]],
    }
    detector = transformers.Sam3Config(
        vision_config=transformers.Sam3VisionConfig(**vision),
        text_config=transformers.CLIPTextConfig(
            **layers,
            num_hidden_layers=1,
            projection_dim=32,
            max_position_embeddings=32,
            vocab_size=len(tokens),
            bos_token_id=tokenizer.bos_token_id,
            eos_token_id=tokenizer.eos_token_id,
        ),
        geometry_encoder_config={**layers, "hidden_size": 128, "num_layers": 1},
        detr_encoder_config={**layers, "hidden_size": 128, "num_layers": 1},
        detr_decoder_config={**layers, "hidden_size": 128, "num_layers": 1, "num_queries": 6},
        mask_decoder_config={"hidden_size": 128, "num_attention_heads": 2},
    )
    tracker = transformers.Sam3TrackerVideoConfig(
        vision_config=transformers.Sam3VisionConfig(**vision),
        prompt_encoder_config={"hidden_size": 128, "image_size": SAM3_SIDE_PX},
        mask_decoder_config={"hidden_size": 128, "mlp_dim": 32, "num_attention_heads": 2, "iou_head_hidden_dim": 32},
        image_size=SAM3_SIDE_PX,
        initializer_range=0.2,
        memory_attention_hidden_size=128,
        memory_attention_num_layers=1,
        memory_attention_rope_feat_sizes=[8, 8],
        memory_attention_feed_forward_hidden_size=32,
        memory_encoder_hidden_size=128,
        mask_downsampler_embed_dim=128,
        memory_fuser_embed_dim=128,
        memory_fuser_intermediate_dim=32,
    )
    config = transformers.Sam3VideoConfig(detector_config=detector, tracker_config=tracker)
    network = _seeded(transformers.Sam3VideoModel, config)
    # Sure of its masks and that a concept is present, so that something passes the thresholds.
    torch.nn.init.constant_(network.detector_model.detr_decoder.presence_head.layer3.bias, 5.0)
    torch.nn.init.constant_(network.tracker_model.mask_decoder.iou_prediction_head.proj_out.bias, 3.0)
    torch.nn.init.constant_(network.tracker_model.mask_decoder.pred_obj_score_head.proj_out.bias, 5.0)
    network.save_pretrained(folder, save_original_format=False)
    size = {"height": SAM3_SIDE_PX, "width": SAM3_SIDE_PX}
    images, videos = transformers.Sam3ImageProcessor(size=size), transformers.Sam2VideoVideoProcessor(size=size)
    transformers.Sam3VideoProcessor(images, videos, tokenizer).save_pretrained(folder)
    return Path(folder)


def _seeded(network_class, config):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        return network_class(config)
