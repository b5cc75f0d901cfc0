"""Replies and labels go by the weights that a server runs, and not by the name that it gives them."""

import json

import pytest

from groundmill.errors import BadInput, ServerDown
from groundmill.evaluation.harness.options import EvaluationRequest
from groundmill.evaluation.harness.run import EvaluationRun
from groundmill.lake.files import Storage
from groundmill.models.vlm.client import ApiModel
from groundmill.models.vlm.identity import served_revision
from groundmill.settings.workspace import Workspace
from tests.support.evaluations import ScriptedExecutor, evaluate, looking, served, write_pointing_benchmark
from tests.support.scripted_server import PATHS, completion, nowhere, said, scripted_server, weights


@pytest.fixture
def score(mill):
    data = write_pointing_benchmark(mill.folder / "data", 4)
    return lambda **request: evaluate(mill.folder, {"roboafford": data}, **request).results[0]


@pytest.fixture
def revision(mill):
    def of(*servers):
        models = [ApiModel("openai", "m", each.url) for each in servers]
        return served_revision(models, Storage(mill.folder / "lake"), ["verify"], first="served")

    return of


@pytest.mark.parametrize(
    "change",
    [
        {"weights": weights(0.02)},
        {"weights": weights(0.02, only_images=True)},
        {"weights": lambda probe: (200, completion("A mug."))},
        {"root": "/checkpoints/step-2"},
    ],
)
def test_a_new_checkpoint_under_the_old_name_gets_its_own_score(score, change):
    with scripted_server(looking, models=["m"]) as server:
        first = {"weights": weights(), "root": "/checkpoints/step-1", "respond": looking}
        scores = []
        for state in (first, change | {"respond": nowhere}, first):
            vars(server).update(state)
            scores.append(score(model=served(server)).score)
    assert (scores, len(server.requests)) == ([100, 0, 100], 8)


def test_a_noisy_server_is_not_asked_the_same_questions_again(score):
    with scripted_server(looking) as server:
        server.weights = weights(noise=0.08)
        assert len({score(model=served(server)).revision for _ in range(2)}) == 1
    assert len(server.requests) == 4


@pytest.mark.parametrize(("provider", "field"), [("anthropic", "model"), ("gemini", "modelVersion")])
def test_a_vendors_model_goes_by_the_snapshot_that_it_names(score, provider, field):
    pytest.importorskip("anthropic" if provider == "anthropic" else "google.genai")
    with scripted_server(lambda _: said(provider, "no"), chat_path=PATHS[provider]) as server:
        for snapshot in ("m-0101", "m-0101", "m-0601"):
            server.weights = lambda _, snapshot=snapshot: (200, said(provider, "Hi")[1] | {field: snapshot})
            score(model={"name": f"{provider}:m", "url": server.url.removesuffix("/v1")})
    assert (len(server.requests), len(server.probes)) == (8, 3)


def test_a_server_that_refuses_parts_of_the_probes_is_still_known_and_one_that_is_down_is_not(score):
    def choosy(probe):
        if "logprobs" in probe or len(probe["messages"][0]["content"]) > 1:
            return 400, {"error": {"message": "not supported"}}
        return (200, completion("A cup.")) if probe["temperature"] else (400, {"error": {"message": "bad temperature"}})

    with scripted_server(looking) as server:
        server.weights = choosy
        assert score(model=served(server)) == score(model=served(server))
        server.weights = lambda probe: (503, {})
        with pytest.raises(ServerDown, match="which weights it runs"):
            score(model=served(server))


def test_noise_and_another_url_keep_a_revision_and_other_weights_change_it(revision):
    with scripted_server(nowhere) as server, scripted_server(nowhere) as replica:
        server.weights = replica.weights = weights(noise=0.12)
        assert {revision(server), revision(replica), revision(server, replica), revision()} == {"served"}
        server.weights = weights(0.3, noise=0.12)
        assert revision(server) == revision(server) == revision() != "served"
        with pytest.raises(BadInput, match="run different weights"):
            revision(server, replica)
        assert revision(replica) == revision() == "served"


def test_without_probabilities_a_few_changed_words_keep_a_revision(revision):
    with scripted_server(nowhere) as server:
        found = []
        for text in ("A cup on the table.", "A cup on the desk.", "[[10, 20]]"):
            server.weights = lambda _, text=text: (200, completion(text))
            found.append(revision(server))
    assert found[0] == found[1] == "served" != found[2]


def test_rescoring_takes_the_replies_of_the_url_that_is_given(score):
    with scripted_server(looking) as good, scripted_server(nowhere) as bad:
        score(model=served(good)), score(model=served(bad))
    assert [score(model=served(each), rescore=True).score for each in (good, bad)] == [100, 0]
    with pytest.raises(BadInput, match="several servers"):
        score(model={"name": "openai:m"}, rescore=True)
    with pytest.raises(BadInput, match="no reply of openai:m from"):
        score(model={"name": "openai:m", "url": f"{good.url}/other"}, rescore=True)


def test_replies_in_one_devices_precision_do_not_stand_in_for_anothers(score, mill):
    (folder := mill.folder / "checkpoint").mkdir()
    (folder / "config.json").write_text(json.dumps({}))
    (folder / "model.safetensors").write_text("first")
    asked_in = []

    def reply_of(precision):
        asked_in.append(precision)
        return "[(0.05, 0.1)]" if precision == "fp32" else "no"

    def on_a_device_of(precision):
        request = EvaluationRequest(benchmarks={"roboafford": "data"}, model={"name": str(folder)})
        (result,) = (
            EvaluationRun(request, Workspace.open(mill.folder)).run(ScriptedExecutor(reply_of, precision)).results
        )
        return result.precision, result.score

    assert list(map(on_a_device_of, ("fp32", "bf16", "fp32"))) == [("fp32", 25), ("bf16", 0), ("fp32", 25)]
    assert asked_in == ["fp32", "bf16"]


def test_rescoring_takes_the_replies_of_the_precision_that_is_given_and_of_the_folders_weights(score, mill):
    (folder := mill.folder / "checkpoint").mkdir()
    (folder / "config.json").write_text(json.dumps({}))
    (folder / "model.safetensors").write_text("first")

    def reply_of(precision):
        return "[(0.05, 0.1)]" if precision == "fp32" else "no"

    for precision in ("fp32", "bf16"):
        model = {"name": str(folder), "precision": precision}
        request = EvaluationRequest(benchmarks={"roboafford": "data"}, model=model)
        EvaluationRun(request, Workspace.open(mill.folder)).run(ScriptedExecutor(reply_of))
    again = score(model={"name": str(folder), "precision": "fp32"}, rescore=True)
    assert (again.score, again.precision) == (25, "fp32")
    with pytest.raises(BadInput, match="only in bf16, and in fp32"):
        score(model={"name": str(folder)}, rescore=True)
    (folder / "model.safetensors").write_text("second")
    with pytest.raises(BadInput, match="no reply of"):
        score(model={"name": str(folder), "precision": "fp32"}, rescore=True)
