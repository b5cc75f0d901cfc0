"""Each maker's SDK against a loopback server that speaks its format. No test sends to a default address."""

import base64
import io
import json
import logging
import pickle
import subprocess
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from email.utils import formatdate
from types import SimpleNamespace

import pytest
from PIL import Image

from groundmill.errors import BadInput, GroundmillError
from groundmill.models.vlm import Request, Response, client
from groundmill.models.vlm.client import PROVIDERS, ApiClient, ApiModel, check_api
from tests.support.scripted_server import HANG_UP, PATHS, REASONS, said, scripted_server, unused_port

KEY = "sk-not-for-messages"


def picture(file_format):
    file = io.BytesIO()
    Image.radial_gradient("L").resize((24, 16)).save(file, file_format)
    return file.getvalue()


def question(text="hello", images=(), temperature=0.2):
    return Request(images, text, max_tokens=128, temperature=temperature, seed=7)


def error(status, message="no luck", headers=None, **fields):
    return status, {"error": {"message": message, **fields}}, headers


def parts_of(sent):
    return sent["contents"][0]["parts"] if "contents" in sent else sent["messages"][0]["content"]


def image_in(part):
    if "image_url" in part:
        kind, data = part["image_url"]["url"].removeprefix("data:").split(";base64,")
    elif "source" in part:
        kind, data = part["source"]["media_type"], part["source"]["data"]
    else:  # Google's JSON takes either spelling of a field, and either alphabet
        blob = part["inlineData"]
        return blob.get("mimeType") or blob["mime_type"], base64.urlsafe_b64decode(blob["data"])
    return kind, base64.b64decode(data, validate=True)


@contextmanager
def serving(provider, respond=None, key=None, **options):
    """The server, with `model` to ask it and `answer(*script)`, whose last entry repeats."""
    script = [said(provider, "yes")]

    def next_answer(sent):
        return script.pop(0) if len(script) > 1 else script[0]

    def answer(*answers):
        script[:] = answers
        server.requests.clear()
        return server.model.respond([question()])[0]

    with scripted_server(respond or next_answer, key=key, chat_path=PATHS[provider]) as server:
        url = server.url.removesuffix("/v1") if provider == "gemini" else server.url
        server.model, server.answer = ApiClient(ApiModel(provider, "m", url, **options)), answer
        yield server


@pytest.fixture(autouse=True)
def quick_and_keyless(monkeypatch):
    monkeypatch.setattr(client, "PATIENCE", client.Patience(attempts=3, back_off_s=0, reply_timeout_s=600))
    for provider in PROVIDERS:
        monkeypatch.delenv(f"{provider.upper()}_API_KEY", raising=False)
    monkeypatch.setenv("TEST_KEY", KEY)


@pytest.fixture(params=PROVIDERS)
def provider(request):
    return request.param


@pytest.fixture
def clock(monkeypatch):
    """The pacer's time, which passes only when it sleeps."""
    clock = SimpleNamespace(now_s=0.0)
    clock.monotonic = lambda: clock.now_s
    clock.sleep = lambda duration_s: setattr(clock, "now_s", clock.now_s + duration_s)
    clock.time = lambda: 1_000_000
    monkeypatch.setattr(client, "time", clock)
    return clock


def test_what_is_sent(provider):
    png, jpeg = picture("PNG"), picture("JPEG")
    with serving(provider) as server:
        responses = server.model.respond([question("où?", (png, jpeg), temperature=0), question("plain")])
    assert responses == [Response("yes")] * 2
    pictured, plain = server.requests
    *images, text = parts_of(pictured)
    assert [image_in(part) for part in images] == [("image/png", png), ("image/jpeg", jpeg)]
    assert (text["text"], [part["text"] for part in parts_of(plain)]) == ("où?", ["plain"])
    for sent, temperature in [(pictured, 0), (plain, 0.2)]:
        settings = {name: value for name, value in sent.items() if name not in ("messages", "contents")}
        common = {"model": "m", "max_tokens": 128, "temperature": temperature}
        gemini = {"temperature": temperature, "maxOutputTokens": 128, "seed": 7}
        expected = {
            "openai": {**common, "seed": 7, "chat_template_kwargs": {"enable_thinking": False}},
            "anthropic": {**common, "thinking": {"type": "disabled"}},
            "gemini": {"generationConfig": {**gemini, "thinkingConfig": {"thinkingBudget": 0}}},
        }
        assert json.loads(json.dumps(settings).replace("thinking_budget", "thinkingBudget")) == expected[provider]


def test_openai_itself_gets_its_own_parameters(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    for name, thinking in [("gpt-4o", {}), ("gpt-5.1", {"reasoning_effort": "none"})]:
        parameters = ApiClient(ApiModel("openai", name)).provider.parameters(question())
        del parameters["messages"]
        assert parameters == {"model": name, "temperature": 0.2, "seed": 7, "max_completion_tokens": 128, **thinking}


def test_models_without_a_switch_are_not_sent_one():
    with scripted_server(lambda sent: said("anthropic", "yes"), chat_path=PATHS["anthropic"]) as server:
        ApiClient(ApiModel("anthropic", "claude-fable-5", server.url)).respond([question(temperature=1)])
    assert set(server.requests[0]) == {"model", "messages", "max_tokens"}
    path = "/v1/v1beta/models/gemini-2.5-pro:generateContent"
    with scripted_server(lambda sent: said("gemini", "yes"), chat_path=path) as server:
        ApiClient(ApiModel("gemini", "gemini-2.5-pro", server.url)).respond([Request((), "hello", 8, 0, 2**31 + 5)])
    assert server.requests[0]["generationConfig"] == {"temperature": 0, "maxOutputTokens": 8, "seed": 5}


def test_empty_and_cut_off_replies(provider):
    with serving(provider) as server:
        assert server.answer(said(provider, "")) == Response("")
        assert server.answer(said(provider, " [(1, 2\n", "cut")) == Response("[(1, 2", finished=False)
        all_thought = server.answer(said(provider, "", "cut"))
    assert all_thought.text is None
    assert "used up its tokens" in all_thought.failure


def test_thoughts_are_no_part_of_a_reply():
    blocks = [{"type": "thinking", "thinking": "hm"}, {"type": "text", "text": "a"}, {"type": "text", "text": "b"}]
    with serving("anthropic") as server:
        assert server.answer((200, {"content": blocks, "stop_reason": "end_turn"})) == Response("ab")
    content = {"parts": [{"text": "hm", "thought": True}, {"text": "a"}, {"text": "b"}]}
    with serving("gemini") as server:
        assert server.answer((200, {"candidates": [{"content": content, "finishReason": "STOP"}]})) == Response("ab")


def test_a_fault_is_retried_and_is_never_a_reply(provider):
    statuses = [error(408), error(429), error(500), error(529), (502, b"<html>\xff</html>"), (503, [])]
    bodies = [b"", b"<html>\xff</html>", [], None, {}, {"error": {"message": "busy"}}]
    incomplete = [said(provider, None), said(provider, ["yes"]), said(provider, "ye", "abort"), (204, b"")]
    with serving(provider) as server:
        for fault in [HANG_UP, *statuses, *[(200, body) for body in bodies], *incomplete]:
            assert server.answer(fault, said(provider, "yes")) == Response("yes"), fault
            response = server.answer(fault)
            assert (response.text, len(server.requests)) == (None, 3), fault
            assert "last of 3 attempts" in response.failure
        assert "HTTP 500 (no luck)" in server.answer(error(500)).failure


def test_unreachable_and_silent_servers(provider, monkeypatch):
    url = f"http://127.0.0.1:{unused_port()}"
    assert f"{url} is unreachable" in ApiClient(ApiModel(provider, "m", url)).respond([question()])[0].failure
    monkeypatch.setattr(client, "PATIENCE", replace(client.PATIENCE, reply_timeout_s=0.02))
    released = threading.Event()
    with serving(provider, lambda sent: released.wait(10) and HANG_UP) as server:
        (response,) = server.model.respond([question()])
        released.set()
    assert "did not answer in time, on the last of 3" in response.failure


def test_a_refusal_of_one_request_is_not_retried(provider):
    refusals = [
        (error(400, "At most 1 image"), "HTTP 400 (At most 1 image)"),
        ((413, b"too large"), "HTTP 413 (too large)"),
        (said(provider, "I can", "blocked"), REASONS[provider]["blocked"]),
    ]
    if provider == "gemini":
        refusals.append(((200, {"promptFeedback": {"blockReason": "OTHER"}}), "OTHER"))
    if provider == "openai":
        choice = {"message": {"content": None, "refusal": "I will not"}, "finish_reason": "stop"}
        refusals.append(((200, {"choices": [choice]}), "I will not"))
    with serving(provider) as server:
        for refusal, words in refusals:
            response = server.answer(refusal)
            assert (response.text, len(server.requests)) == (None, 1)
            assert words in response.failure


def test_what_no_request_could_survive_raises_at_once(provider):
    with serving(provider, api_key_env="TEST_KEY") as server, scripted_server(lambda sent: error(500)) as elsewhere:
        for fault, words in [
            (error(401), "refused the key in TEST_KEY"),
            (error(403), "refused the key in TEST_KEY"),
            (error(400, details=[{"reason": "API_KEY_INVALID"}]), "refused the key in TEST_KEY"),
            (error(402, "no credit"), "no credit"),
            (error(404), "model's name"),
            ((400, {"detail": "Server is pinned to 'other'; requested 'm'."}), "pinned to 'other'.*model's name"),
            (error(400, "`temperature` is deprecated for this model."), "refuses the temperature parameter"),
            (error(400, "This model only works in thinking mode."), "refuses the thinking parameter"),
            (error(429, headers={"Retry-After": "7200"}), "wait of 120 minutes"),
            (error(307, headers={"Location": elsewhere.url}), "redirects"),
        ]:
            with pytest.raises(GroundmillError, match=words):
                server.answer(fault)
            assert len(server.requests) == 1
    assert not elsewhere.headers


def test_the_key_is_sent_and_never_shown(provider, caplog):
    for logger in (None, "openai", "anthropic", "google_genai", "httpx2"):
        caplog.set_level(logging.DEBUG, logger)
    with serving(provider, key=KEY, api_key_env="TEST_KEY") as server:
        assert server.answer(said(provider, "yes")) == Response("yes")
        shown = [server.answer(error(status, f"not with {KEY}")).failure for status in (400, 500)]
        assert all("not with [key]" in failure for failure in shown)
        for status in (401, 404):
            with pytest.raises(GroundmillError) as raised:
                server.answer(error(status, f"not with {KEY}"))
            assert raised.value.__context__ is None
            shown += traceback.format_exception(raised.value)
    assert caplog.records
    assert KEY not in "".join([*shown, caplog.text, repr(vars(server.model))])


def set_ambient_settings(monkeypatch, url):
    for name in """OPENAI_API_KEY OPENAI_ADMIN_KEY OPENAI_ORG_ID ANTHROPIC_API_KEY ANTHROPIC_AUTH_TOKEN
        ANTHROPIC_PROFILE GEMINI_API_KEY GOOGLE_API_KEY GOOGLE_CLOUD_PROJECT GOOGLE_GENAI_API_VERSION""".split():
        monkeypatch.setenv(name, f"private-{name}")
    for maker in ("OPENAI", "ANTHROPIC"):
        monkeypatch.setenv(f"{maker}_CUSTOM_HEADERS", "X-Team: private\nAuthorization: Bearer private")
    for maker in ("OPENAI", "ANTHROPIC", "GOOGLE_GEMINI", "GOOGLE_VERTEX"):
        monkeypatch.setenv(f"{maker}_BASE_URL", url)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", url)
    monkeypatch.setenv("GOOGLE_GENAI_USE_VERTEXAI", "true")
    monkeypatch.setenv("GOOGLE_GENAI_CLIENT_MODE", "replay")


def test_the_environment_neither_redirects_a_request_nor_adds_to_it(provider, monkeypatch):
    with scripted_server(lambda sent: error(500)) as elsewhere:
        set_ambient_settings(monkeypatch, elsewhere.url.removesuffix("/v1"))
        with serving(provider) as server:
            assert server.answer(said(provider, "yes")) == Response("yes")
    assert "private" not in str(server.headers[0])
    assert not elsewhere.headers


def test_without_a_url_the_makers_address_and_key_apply(monkeypatch):
    set_ambient_settings(monkeypatch, f"http://127.0.0.1:{unused_port()}")
    openai, anthropic, gemini = (ApiClient(ApiModel(provider, "m")).provider.client for provider in PROVIDERS)
    assert (openai.base_url.host, openai.api_key) == ("api.openai.com", "private-OPENAI_API_KEY")
    assert (anthropic.base_url.host, anthropic.api_key) == ("api.anthropic.com", "private-ANTHROPIC_API_KEY")
    options = gemini._api_client._http_options
    assert (options.base_url, gemini.vertexai) == ("https://generativelanguage.googleapis.com", False)
    assert options.headers["x-goog-api-key"] == "private-GEMINI_API_KEY"


def test_threads_ask_together_and_get_their_own_replies(provider):
    all_arrived = threading.Barrier(8, timeout=20)

    def echo(sent):
        all_arrived.wait()
        return said(provider, parts_of(sent)[0]["text"])

    with serving(provider, echo) as server, ThreadPoolExecutor(8) as pool:
        responses = list(pool.map(lambda number: server.model.respond([question(str(number))]), range(16)))
    assert responses == [[Response(str(number))] for number in range(16)]


def test_the_rate_limit_spaces_every_attempt_of_every_thread(provider, clock):
    with serving(provider, lambda sent: error(500), requests_per_minute=30) as server, ThreadPoolExecutor(4) as pool:
        list(pool.map(server.model.respond, [[question()]] * 4))
    assert (len(server.requests), clock.now_s) == (12, 11 * 2)


def test_retry_after_holds_back_other_threads(provider, clock, monkeypatch):
    monkeypatch.setattr(client, "PATIENCE", replace(client.PATIENCE, attempts=1))
    with serving(provider) as server, ThreadPoolExecutor(1) as other_thread:
        for fault, wait_s in [
            (error(429, headers={"Retry-After": "40"}), 40),
            (error(429, details=[{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "37s"}]), 37),
            (error(503, headers={"Retry-After": formatdate(1_000_090, usegmt=True)}), 90),
            (error(429, headers={"Retry-After": "soon"}), 0),
        ]:
            before_s = clock.now_s
            server.answer(fault)
            assert other_thread.submit(server.answer, said(provider, "yes")).result() == Response("yes")
            assert clock.now_s - before_s == wait_s


def test_a_hold_reaches_a_thread_that_is_already_waiting(clock):
    pacer, sleep = client.Pacer(requests_per_minute=60), clock.sleep

    def told_to_wait_meanwhile(duration_s):
        clock.sleep = sleep
        pacer.hold_off(30)
        sleep(duration_s)

    pacer.wait_for_turn()
    clock.sleep = told_to_wait_meanwhile
    pacer.wait_for_turn()
    assert clock.now_s == 30


def test_the_back_off_doubles(monkeypatch):
    waits_s = []
    monkeypatch.setattr(client, "PATIENCE", replace(client.PATIENCE, attempts=4, back_off_s=10))
    monkeypatch.setattr(time, "sleep", waits_s.append)
    with serving("openai") as server:
        server.answer(error(500))
    assert [wait_s // 10 for wait_s in waits_s] == [1, 2, 4]


def test_the_check_names_the_problem_and_sends_nothing(provider):
    with scripted_server(lambda sent: error(500)) as server:
        host = f"127.0.0.1:{server.server_port}"
        check_api(ApiModel(provider, "m", server.url, "TEST_KEY", 60))
        malformed = [host, "", "http://", f"ftp://{host}", "http://127.0.0.1:port", "http://[::1", f"{server.url} "]
        for model, words in [
            (ApiModel(provider, "m"), f"set the environment variable {provider.upper()}_API_KEY"),
            (ApiModel(provider, "m", server.url, "UNSET_KEY"), "UNSET_KEY"),
            (ApiModel(provider, "m", server.url, KEY), "not the key itself"),
            (ApiModel(provider, "m", f"http://me:{KEY}@{host}"), "may not hold"),
            (ApiModel(provider, "m", f"{server.url}?key={KEY}"), "may not hold"),
            *[(ApiModel(provider, "m", url), "malformed") for url in malformed],
            (ApiModel(provider, "", server.url), "Name the model"),
            (ApiModel(provider, "m", server.url, requests_per_minute=0), "above 0"),
            (ApiModel("gemini", "m?alt=sse", server.url), "cannot be the name"),
            (ApiModel("other", "m", server.url), "Choose from"),
        ]:
            with pytest.raises(BadInput, match=words) as raised:
                check_api(model)
            assert KEY not in f"{raised.value} {model!r}"
    assert not server.headers


@pytest.mark.parametrize(("extra", "package"), [("anthropic", "anthropic"), ("gemini", "google.genai")])
def test_a_missing_extra_is_named(extra, package, monkeypatch):
    monkeypatch.setitem(sys.modules, package, None)
    monkeypatch.delitem(sys.modules, f"groundmill.models.vlm.providers.{extra}_api", raising=False)
    with pytest.raises(BadInput, match=rf"pip install '\.\[{extra}\]'"):
        check_api(ApiModel(extra, "m", "http://127.0.0.1:1"))


def test_a_model_is_described_and_pickled_without_any_sdk():
    model = ApiModel("gemini", "m", "http://127.0.0.1:1", "TEST_KEY", 60)
    assert pickle.loads(pickle.dumps(model)) == model
    code = "import sys, groundmill.models.vlm.client;"
    code += "sys.exit(bool({'openai', 'anthropic', 'google.genai'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
