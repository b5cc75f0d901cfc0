"""A model server on loopback, OpenAI-compatible by default, whose answers a test writes."""

import json
import random
import socket
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from groundmill.models.vlm.identity import IMAGE_PROBES, TEXT_PROBES

HANG_UP = object()  # an answer: close the connection without a word


def completion(text, finish_reason="stop", top_logprobs=None):
    """The body of a chat completion. `top_logprobs` maps first tokens to log probabilities, likeliest first."""
    candidates = [{"token": token, "logprob": logprob} for token, logprob in (top_logprobs or {}).items()]
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": text},
        "finish_reason": finish_reason,
        "logprobs": {"content": [{**candidates[0], "top_logprobs": candidates}]} if candidates else None,
    }
    return {"id": "scripted", "object": "chat.completion", "created": 0, "model": "scripted", "choices": [choice]}


def unused_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._answer(
            "/v1/models",
            lambda: (200, {"data": [{"id": name, "root": self.server.root} for name in self.server.models]}),
        )

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if any(probe in json.dumps(request) for probe in (*TEXT_PROBES, *IMAGE_PROBES)):
            self.server.probes.append(request)
            self._answer(self.server.chat_path, lambda: self.server.weights(request))
        else:
            self.server.requests.append(request)
            self._answer(self.server.chat_path, lambda: self.server.respond(request))

    def _answer(self, path, respond):
        self.server.headers.append(self.headers)
        sent_key = self.headers["X-Goog-Api-Key"] or self.headers["Authorization"]
        if self.server.key and sent_key not in (self.server.key, f"Bearer {self.server.key}"):
            answer = 401, {"error": {"message": f"Incorrect key: {sent_key}"}}
        else:
            answer = respond() if self.path == path else (404, {"detail": "Not Found"})
        if answer is not HANG_UP:
            self._send(*answer)

    def _send(self, status, body, headers=None):
        payload = body if isinstance(body, bytes) else json.dumps(body).encode()
        with suppress(ConnectionError):  # the client may have stopped waiting
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(payload)))
            for name, value in (headers or {}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(payload)

    def log_message(self, *args):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, respond, models, key, chat_path):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.respond, self.models, self.key, self.chat_path = respond, models, key, chat_path
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests = []  # the JSON of each chat request, probes aside
        self.probes = []
        self.weights = lambda probe: (200, completion("A cup."))  # answers the probes
        self.root = None  # the path of the weights, as vLLM lists it
        self.headers = []  # of every request, chat or not


@contextmanager
def scripted_server(respond, models=("Qwen/Qwen3.5-9B",), key=None, chat_path="/v1/chat/completions"):
    """`respond(request_json)` returns a status, a body (JSON, or raw bytes) and perhaps headers, on many threads."""
    with _Server(respond, models, key, chat_path) as server:
        thread = threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01})
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()


PATHS = {"openai": "/v1/chat/completions", "anthropic": "/v1/messages", "gemini": "/v1beta/models/m:generateContent"}
REASONS = {
    "openai": {"stop": "stop", "cut": "length", "blocked": "content_filter"},
    "anthropic": {"stop": "end_turn", "cut": "max_tokens", "blocked": "refusal"},
    "gemini": {"stop": "STOP", "cut": "MAX_TOKENS", "blocked": "SAFETY"},
}


def said(provider, text, ending="stop"):
    reason = REASONS[provider].get(ending, ending)
    if provider == "openai":
        return 200, completion(text, reason)
    if provider == "anthropic":
        return 200, {"type": "message", "content": [{"type": "text", "text": text}], "stop_reason": reason}
    return 200, {"candidates": [{"content": {"role": "model", "parts": [{"text": text}]}, "finishReason": reason}]}


def weights(shift=0.0, noise=0.0, only_images=False):
    """Answers a probe with log probabilities that are about `shift` from those of the first weights."""

    def answer(probe):
        content = probe["messages"][0]["content"]
        own, moved = random.Random(content[-1]["text"]), shift * (len(content) > 1 or not only_images)
        logprobs = {
            f"t{n}": -2 - n / 4 + own.choice((-moved, moved)) + random.uniform(-noise, noise) for n in range(20)
        }
        return 200, completion("A cup.", top_logprobs=logprobs)

    return answer


def nowhere(request):
    return 200, completion("[(0.5, 0.5)]")
