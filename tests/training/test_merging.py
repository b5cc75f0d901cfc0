"""Each merge against its formula as the papers write it, and whole checkpoints of real architectures."""

import functools
import json
import shutil

import numpy as np
import pytest
import scipy.linalg
import torch
from safetensors.torch import save_file
from transformers import AutoModelForImageTextToText, AutoProcessor

from groundmill.errors import BadInput
from groundmill.models.refs import pin, releases_behind
from groundmill.settings.training import MergeSettings
from groundmill.training.merging import merge as merging
from groundmill.training.merging import weights
from groundmill.training.merging.job import Merge
from groundmill.training.merging.merge import run_merge
from tests.support.commands import run_in_process
from tests.support.tiny_vlms import save_tiny_vlm
from tests.support.trainings import weights_of

MATRIX, EMBEDDING = "model.layers.0.mlp.up_proj.weight", "model.embed_tokens.weight"
METHODS = ("average", "tsvm", "wudi")


def checkpoint(folder, tensors, **config):
    folder.mkdir()
    save_file({key: each.clone() for key, each in tensors.items()}, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps({"model_type": "llama"} | config))
    return pin(str(folder), None, download=False)


def merged(tmp_path, method, base, *experts, **settings):
    models = [checkpoint(tmp_path / f"m{number}", each) for number, each in enumerate((base, *experts))]
    run_merge(Merge(models[0], models[1:], method, MergeSettings(**settings), tmp_path / "out"), "cpu")
    return weights_of(tmp_path / "out")


def random(shape, seed, scale=1.0):
    return scale * torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def direct_tsvm(vectors):
    rank, triplets = min(vectors[0].shape) // len(vectors), [np.linalg.svd(each.double()) for each in vectors]
    left = scipy.linalg.polar(np.hstack([u[:, :rank] for u, _, _ in triplets]))[0]
    right = scipy.linalg.polar(np.hstack([v.T[:, :rank] for _, _, v in triplets]))[0]
    return torch.tensor(left @ np.diag(np.concatenate([s[:rank] for _, s, _ in triplets])) @ right.T)


def direct_wudi(vectors, start=torch.mean, steps=1000):
    vectors = torch.stack(vectors).double()
    update = torch.nn.Parameter(start(vectors, dim=0))
    optimiser = torch.optim.Adam([update], lr=1e-5, weight_decay=0)
    for _ in range(steps):
        optimiser.zero_grad()
        sum((((update - each) @ each.T) ** 2).sum() / (each**2).sum() for each in vectors).backward()
        optimiser.step()
    return update.detach()


@pytest.mark.parametrize(("shape", "experts"), [((12, 7), 2), ((7, 12), 3)])
@pytest.mark.parametrize(
    ("method", "settings", "formula"),
    [
        ("average", {}, lambda vectors: torch.stack(vectors).mean(0)),
        ("tsvm", {}, direct_tsvm),
        ("tsvm", {"tsvm_scale": 0.5}, lambda vectors: direct_tsvm(vectors) / 2),
        ("wudi", {}, direct_wudi),
        ("wudi", {"wudi_start": "sum", "wudi_steps": 300}, functools.partial(direct_wudi, start=torch.sum, steps=300)),
    ],
)
def test_a_merge_is_its_formula(tmp_path, method, settings, formula, shape, experts):
    base, vectors = random(shape, 0, 0.1), [random(shape, seed, 0.01) for seed in range(1, experts + 1)]
    tuned = [dict.fromkeys((MATRIX, EMBEDDING), base + each) for each in vectors]
    found, mean = merged(tmp_path, method, dict.fromkeys(tuned[0], base), *tuned, **settings), sum(vectors) / experts
    torch.testing.assert_close(found[MATRIX] - base, formula(vectors).float(), atol=2e-5, rtol=0)
    assert method == "average" or (found[MATRIX] - base - mean).abs().max() > 2e-3
    torch.testing.assert_close(found[EMBEDDING], base + mean)


@pytest.mark.parametrize("method", ["tsvm", "wudi"])
def test_what_an_expert_left_alone_says_nothing(tmp_path, method):
    frozen, ones, thin = (f"model.layers.{n}.q_proj.weight" for n in (1, 2, 3))
    base = {key: random((6, 6), 0) for key in (MATRIX, frozen, ones)} | {
        thin: random((1, 6), 0),
        "ids": torch.arange(3),
    }
    idle = {key: each.bfloat16() if key == frozen else each for key, each in base.items()}
    vectors = [random((6, 6), seed, 0.01) for seed in (1, 2)]
    first, second = (idle | {MATRIX: base[MATRIX] + each, thin: base[thin] + each[:1]} for each in vectors)
    found = merged(tmp_path, method, base, first | {ones: base[ones] + 1}, idle, second, wudi_steps=20)
    expected = direct_tsvm(vectors) if method == "tsvm" else direct_wudi(vectors, steps=20)
    torch.testing.assert_close(found[MATRIX] - base[MATRIX], expected.float(), atol=2e-6, rtol=0)
    torch.testing.assert_close(found[ones], base[ones] + 1)
    torch.testing.assert_close(found[thin] - base[thin], sum(vectors)[:1] / 2, atol=3e-4, rtol=0)
    assert torch.equal(found[frozen], idle[frozen]) and torch.equal(found["ids"], base["ids"])


@pytest.mark.parametrize(
    ("tensors", "config", "message"),
    [
        ({MATRIX: torch.ones(2, 3)}, {}, rf"{MATRIX} is \[2, 3\] in .*odd, but \[2, 2\]"),
        ({"other": torch.ones(2, 2)}, {}, rf"odd lacks the tensor {MATRIX}"),
        ({MATRIX: torch.ones(2, 2), "more": torch.ones(1)}, {}, r"base lacks the tensor more, which .*odd has"),
        ({MATRIX: torch.ones(2, 2)}, {"model_type": "qwen3_5"}, "odd is a qwen3_5 model"),
        ({MATRIX: torch.ones(2, 2)}, {"quantization_config": {}}, "odd is quantised"),
        ({MATRIX: torch.full((2, 2), torch.nan)}, {}, f"odd holds NaN in {MATRIX}"),
    ],
)
def test_a_mismatch_is_refused_by_name_and_leaves_nothing(tmp_path, tensors, config, message):
    base = checkpoint(tmp_path / "base", {MATRIX: torch.zeros(2, 2), "mtp.head": torch.ones(1)})
    experts = [checkpoint(tmp_path / "fine", {MATRIX: torch.eye(2)}), checkpoint(tmp_path / "odd", tensors, **config)]
    with pytest.raises(BadInput, match=message):
        run_merge(Merge(base, experts, "wudi", MergeSettings(), tmp_path / "out"), "cpu")
    assert {each.name for each in tmp_path.iterdir()} == {"base", "fine", "odd"}


def test_a_merge_names_every_release_that_its_experts_saw(tmp_path):
    lineages = ({}, {"release": "a", "version": "1"}, {"release": "b", "version": "2", "earlier_releases": ["c@3"]})
    base, *experts = (
        checkpoint(tmp_path / f"m{number}", {MATRIX: number * torch.eye(2)}, groundmill=each)
        for number, each in enumerate(lineages)
    )
    run_merge(Merge(base, experts, "average", MergeSettings(), tmp_path / "out"), "cpu")
    assert releases_behind(json.loads((tmp_path / "out/config.json").read_text())) == ["a@1", "b@2", "c@3"]


def sharded_experts(kind, folder):
    base, experts = save_tiny_vlm(kind, folder / "base"), []
    for seed in (1, 2):
        network = AutoModelForImageTextToText.from_pretrained(base.name)
        for name, each in network.named_parameters():
            each.data += 0 if "vis" in name else random(each.shape, seed, 0.01)
        shutil.copytree(base.name, folder / str(seed), ignore=shutil.ignore_patterns("*.safetensors"))
        network.save_pretrained(folder / str(seed), max_shard_size="30KB")
        experts.append(network.state_dict())
    return base, experts


@pytest.mark.parametrize(("kind", "method"), list(zip(("idefics3", "qwen3_vl", "qwen3_5"), METHODS, strict=True)))
def test_sharded_checkpoints_merge_into_one_that_loads(tmp_path, monkeypatch, kind, method):
    monkeypatch.setattr(weights, "BYTES_PER_SHARD", 20_000)
    monkeypatch.setattr(merging, "VALUES_PER_BLOCK", 1000)
    base, (first, second) = sharded_experts(kind, tmp_path)
    experts = [pin(str(tmp_path / name), None, download=False) for name in "12"]
    run_merge(Merge(base, experts, method, MergeSettings(wudi_steps=5), tmp_path / "out"), "cpu")
    network, loading = AutoModelForImageTextToText.from_pretrained(tmp_path / "out", output_loading_info=True)
    assert not any(loading.values()) and AutoProcessor.from_pretrained(tmp_path / "out").chat_template
    assert len(list((tmp_path / "out").glob("*.safetensors"))) > 2
    assert len({path.stat().st_mode for path in (tmp_path / "out").iterdir()}) == 1, "weights are private"
    assert (network.lm_head.weight is network.get_input_embeddings().weight) == (kind == "qwen3_vl")
    for name, found in network.state_dict().items():
        is_solved = method != "average" and ".layers." in name and "proj" in name and "vis" not in name
        assert torch.allclose(found, (first[name] + second[name]) / 2, atol=1e-6) != is_solved, name


def test_the_command(tmp_path):
    for name, value in (("base", 0.0), ("a", 1.0), ("b", 3.0)):
        checkpoint(tmp_path / name, {MATRIX: torch.full((2, 2), value)})
    (tmp_path / "out/.merge-draft").mkdir(parents=True)  # as a killed merge leaves it

    def run(*arguments):
        return run_in_process(["merge", "--base", "base", "--out", "out", *arguments], tmp_path, {})

    for arguments, message in (
        (["--method", "average", "a", "./c"], "c is not a model folder"),
        (["--method", "tsvm", "--wudi-steps", "3", "a", "b"], "does nothing with --method tsvm"),
        (["--method", "wudi", "--wudi-steps", "0", "a", "b"], "wudi_steps"),
    ):
        assert (refused := run(*arguments)).returncode == 2 and message in refused.stderr
    assert run("--method", "average", "a", "b").stdout.strip() == str(tmp_path / "out")
    assert weights_of(tmp_path / "out")[MATRIX].tolist() == [[2, 2], [2, 2]]
    assert "not an empty folder" in run("--method", "average", "a", "b").stderr
