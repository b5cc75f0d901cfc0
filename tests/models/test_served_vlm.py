import base64
import io
import math
import subprocess
import sys
import threading
import time
from dataclasses import replace

import pytest
from PIL import Image

from groundmill.errors import BadInput, GroundmillError, Refused, ServerDown
from groundmill.models.vlm import TOP_TOKENS, Request, Response, client
from groundmill.models.vlm.client import ServerPool, check_server
from tests.support.scripted_server import completion, scripted_server, unused_port

MODEL = "Qwen/Qwen3.5-9B"
IMAGE = Image.new("RGB", (48, 32), (255, 0, 0))
KEY = "sk-not-for-messages"


@pytest.fixture(autouse=True)
def no_back_off(monkeypatch):
    monkeypatch.setattr(client, "POOL_PATIENCE", replace(client.POOL_PATIENCE, back_off_s=0))


def about_image(text, max_tokens, json_schema=None):
    return Request((IMAGE,), text, max_tokens, top_tokens=TOP_TOKENS, json_schema=json_schema)


def text_of(request):
    return request["messages"][0]["content"][1]["text"]


def echo(request):
    return 200, completion(text_of(request))


def ask(urls, texts=("hello",), in_flight=1, api_key_env=None):
    return ServerPool(MODEL, urls, in_flight, api_key_env).respond([about_image(text, 8) for text in texts])


def dead_url():
    return f"http://127.0.0.1:{unused_port()}/v1"


def test_what_is_sent_and_read_back():
    schema = {"type": "array", "maxItems": 3}
    answer = completion(" Yes\n", top_logprobs={"Yes": math.log(0.75), "No": math.log(0.25), "?": -9999.0})
    with scripted_server(lambda request: (200, answer)) as server:
        replies = ServerPool(MODEL, [server.url], 1, None).respond([about_image("a", 5), about_image("b", 9, schema)])
    assert replies[0] == Response("Yes", True, first_tokens=pytest.approx({"Yes": 0.75, "No": 0.25, "?": 0}))

    plain, structured = server.requests
    prefix, encoded = plain.pop("messages")[0]["content"][0]["image_url"]["url"].split(",")
    assert prefix == "data:image/png;base64"
    assert Image.open(io.BytesIO(base64.b64decode(encoded)), formats=["PNG"]).tobytes() == IMAGE.tobytes()
    assert plain == {
        "model": MODEL,
        "max_tokens": 5,
        "temperature": 0,
        "logprobs": True,
        "top_logprobs": 20,
        "chat_template_kwargs": {"enable_thinking": False},
    }
    assert structured["response_format"] == {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}


def test_requests_run_together_on_all_servers_and_keep_their_order():
    all_arrived = threading.Barrier(4, timeout=10)

    def last_first(request):
        all_arrived.wait()
        time.sleep(0.05 * (3 - int(text_of(request))))
        return echo(request)

    with scripted_server(last_first) as first, scripted_server(last_first) as second:
        replies = ask([first.url, second.url], "0123", in_flight=4)
    assert [reply.text for reply in replies] == list("0123")
    assert (len(first.requests), len(second.requests)) == (2, 2)


def test_single_prompts_also_take_turns():
    with scripted_server(echo) as first, scripted_server(echo) as second:
        vlm = ServerPool(MODEL, [first.url, second.url], 4, None)
        for text in "abc":
            vlm.respond([about_image(text, 8)])
    assert [text_of(request) for request in second.requests] == ["b"]


@pytest.mark.parametrize(
    "body",
    [
        completion(None),
        completion(["yes"]),
        completion("ye", "abort"),
        {"choices": []},
        {"choices": [{"message": None}]},
        [],
        b"",
        b"<html>\xff</html>",
    ],
)
def test_a_malformed_reply_is_asked_for_again_and_is_never_passed_on(body):
    bodies = [completion("yes"), body]
    with scripted_server(lambda request: (200, bodies.pop() if bodies else body)) as server:
        assert ask([server.url]) == [Response("yes", True)]
        with pytest.raises(GroundmillError, match="keeps answering with no text"):
            ask([server.url])


@pytest.mark.parametrize(("text", "finish_reason"), [("yes", "length"), ("yes", None), ("", "length")])
def test_a_cut_reply_is_unfinished(text, finish_reason):
    with scripted_server(lambda request: (200, completion(text, finish_reason))) as server:
        assert ask([server.url]) == [Response(text, False)]


def test_a_server_that_limits_the_rate_is_waited_for(monkeypatch):
    monkeypatch.setattr(client, "RATE_LIMIT_PAUSE_S", 0)
    faults = [(429, {})] * 20
    with scripted_server(lambda request: faults.pop() if faults else echo(request)) as server:
        assert ask([server.url]) == [Response("hello", True)]


@pytest.mark.parametrize("top_logprobs", [None, {"yes": None}, {"yes": math.nan}])
def test_a_reply_stands_without_usable_logprobs(top_logprobs):
    with scripted_server(lambda request: (200, completion("yes", top_logprobs=top_logprobs))) as server:
        assert ask([server.url]) == [Response("yes", True, first_tokens={})]


def test_a_passing_fault_is_retried():
    faults = [(429, {}), (503, b"busy")]
    with scripted_server(lambda request: faults.pop() if faults else echo(request)) as server:
        assert ask([server.url]) == [Response("hello", True)]
    assert len(server.requests) == 3


@pytest.mark.parametrize("status", [401, 403, 404, 429, 500])
def test_a_lasting_fault_is_an_outage_that_names_the_url_and_not_the_key(status, monkeypatch):
    monkeypatch.setenv("VERIFIER_KEY", KEY)
    monkeypatch.setattr(client, "RATE_LIMIT_PATIENCE_S", 0)
    fault = status, {"error": {"message": f"no luck with {KEY}"}}
    with scripted_server(lambda request: fault) as server, pytest.raises(ServerDown) as raised:
        ask([server.url], api_key_env="VERIFIER_KEY")
    assert server.url in str(raised.value)
    assert f"HTTP {status}" in str(raised.value)
    assert KEY not in str(raised.value)


def test_an_outage_abandons_the_remaining_prompts():
    with scripted_server(lambda request: (500, {})) as server, pytest.raises(ServerDown):
        ask([server.url], map(str, range(50)), in_flight=2)
    assert len({text_of(request) for request in server.requests}) < 25


@pytest.mark.parametrize("status", [500, 200])
def test_a_failing_server_is_passed_over_and_left_to_rest(status):
    with scripted_server(lambda request: (status, {})) as failing, scripted_server(echo) as working:
        assert [reply.text for reply in ask([failing.url, working.url], "abcd")] == list("abcd")
    assert {text_of(request) for request in failing.requests} == {"a"}


def test_unreachable_and_silent_servers_are_each_named(monkeypatch):
    monkeypatch.setattr(client, "POOL_PATIENCE", client.Patience(attempts=1, back_off_s=0, reply_timeout_s=0.1))
    released = threading.Event()

    def hang(request):
        released.wait(10)
        return echo(request)

    with scripted_server(hang) as silent:
        dead = dead_url()
        with pytest.raises(ServerDown, match=f"{dead} is unreachable.*; {silent.url} did not answer in time"):
            ask([dead, silent.url])
        released.set()


@pytest.mark.parametrize("body", [{"error": {"message": "At most 1 image"}}, {"detail": "At most 1 image"}])
def test_a_bad_request_is_reported_once_in_the_servers_words(body):
    with scripted_server(lambda request: (400, body)) as server, pytest.raises(GroundmillError) as raised:
        ask([server.url, server.url])
    assert type(raised.value) is Refused
    assert "(At most 1 image)" in str(raised.value)
    assert len(server.requests) == 1


def test_openai_settings_in_the_environment_are_not_sent(monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "private")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: private\nAuthorization: Bearer private")
    with scripted_server(echo) as server:
        check_server(MODEL, [server.url], None)
        ask([server.url])
        assert ["private" in str(headers) for headers in server.headers] == [False, False]
        ask([server.url], api_key_env="OPENAI_API_KEY")
    assert [name.lower() for name, value in server.headers[-1].items() if "private" in value] == ["authorization"]


def test_loopback_is_reached_without_the_proxy(monkeypatch):
    with scripted_server(echo) as server, scripted_server(echo) as proxy:
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
        assert ask([server.url]) == [Response("hello", True)]


def test_the_check_looks_at_every_url():
    with scripted_server(echo) as right, scripted_server(echo, models=["other"]) as wrong:
        check_server(MODEL, [right.url], None)
        with pytest.raises(BadInput, match=f"{wrong.url} does not serve '{MODEL}'. It serves: other"):
            check_server(MODEL, [right.url, wrong.url], None)
        with pytest.raises(BadInput, match=r"HTTP 404.*ends in /v1"):
            check_server(MODEL, [right.url.removesuffix("/v1")], None)


def test_the_check_gives_up_on_an_unreachable_url_within_seconds():
    url, started_s = dead_url(), time.monotonic()
    with pytest.raises(BadInput, match=f"{url} is unreachable"):
        check_server(MODEL, [url], None)
    assert time.monotonic() - started_s < 10


def test_a_malformed_url_is_bad_input():
    with pytest.raises(BadInput, match="cannot be used"):
        check_server(MODEL, ["http://127.0.0.1:port/v1"], None)


def test_the_check_explains_key_problems(monkeypatch):
    with scripted_server(echo, key=KEY) as server:
        with pytest.raises(BadInput, match="wants a key"):
            check_server(MODEL, [server.url], None)
        for value, problem in [("", "not set"), ("wrong", "refused the key in VERIFIER_KEY"), ("a\nb", "header")]:
            monkeypatch.setenv("VERIFIER_KEY", value)
            with pytest.raises(BadInput, match=problem):
                check_server(MODEL, [server.url], "VERIFIER_KEY")
        monkeypatch.setenv("VERIFIER_KEY", f"{KEY}\n")
        check_server(MODEL, [server.url], "VERIFIER_KEY")


def test_the_client_does_not_import_torch():
    code = "import sys, groundmill.models.vlm.client; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
