"""`browse` with the real FiftyOne and MongoDB, in a real browser."""

import io
import re
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
import numpy as np
import psutil
import pytest
from PIL import Image
from playwright.sync_api import expect

from groundmill.errors import BadInput
from groundmill.viewing.browse.app import Programs

pytestmark = pytest.mark.slow
PATIENCE_MS = 180_000


@pytest.fixture(autouse=True)
def _programs():
    try:
        Programs.find()
    except BadInput as error:
        pytest.skip(str(error))


@contextmanager
def browsing(mill, *arguments, prefix=()):
    """Yields the command's process and its address. On Ctrl-C it must end well, and leave nothing."""
    heed_ctrl_c = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"  # even in a background job
    process = mill.start("browse", *arguments, prefix=prefix, prelude=heed_ctrl_c, stdout=subprocess.PIPE)
    try:
        url = process.stdout.readline().strip()
        assert url.startswith("http://127.0.0.1:")
        started = psutil.Process(process.pid).children(recursive=True)
        yield process, url
    finally:
        (psutil.Process(process.pid).children()[0] if prefix else process).send_signal(signal.SIGINT)
        status = process.wait(120)
    assert status == 0
    assert not psutil.wait_procs(started, 30)[1]
    assert not list(Path(tempfile.gettempdir()).glob("groundmill-browse-*"))


def open_app(page, url):
    page.set_default_timeout(PATIENCE_MS)
    page.set_viewport_size({"width": 1400, "height": 900})
    page.goto(url)
    page.get_by_text("Dismiss").click()
    return lambda name, within=page: within.locator(f'[data-cy="{name}"]')


def apply_tag(page, part, text, within=None):
    part("action-tag-sample-labels", within or page).click()
    (field := part("tagger-container").locator("input[type=text], input:not([type])")).fill(text)
    field.press("Enter")
    page.get_by_text("Apply", exact=True).click()


def test_an_answer_is_found_seen_and_rejected_with_a_tag(copy, page, tmp_path):
    outside, answered = [], []
    page.on("request", lambda request: "127.0.0.1" in request.url or outside.append(request))
    page.on("response", lambda response: answered.append(response.status))
    where = "answer_form = 'point' AND dataset = 'scattered'"
    ((count,),) = copy.sql(f"SELECT count(*) FROM qa WHERE {where}")
    ((family, in_family), *_) = copy.sql(f"SELECT family, count(*) FROM qa WHERE {where} GROUP BY ALL ORDER BY 2, 1")
    with browsing(copy, "mine", "--where", where, "--by", "ann") as (process, url):
        part = open_app(page, url)
        expect(part("entry-counts")).to_have_text(f"{count} samples", timeout=PATIENCE_MS)
        part("sidebar-field-arrow-enabled-family").click()
        part(f"checkbox-{family}").click()
        expect(part("entry-counts")).to_contain_text(f"{in_family} of {count}", timeout=PATIENCE_MS)
        part("looker").first.click()
        modal = part("modal")
        answer_id = part("sidebar-entry-answer_id", modal).inner_text()
        assert copy.sql(f"SELECT family FROM qa WHERE answer_id = '{answer_id}'") == [(family,)]
        for _ in range(60):  # until the point is drawn
            red, green, blue = np.moveaxis(
                np.asarray(Image.open(io.BytesIO(part("sample-canvas").screenshot())).convert("RGB"), int), 2, 0
            )
            if is_drawn := ((red > 150) & (green < 90) & (blue > 120)).any():
                break
            page.wait_for_timeout(500)
        assert is_drawn
        page.screenshot(path=tmp_path / "answer.png")
        apply_tag(page, part, "reject: <b>wrong</b> one", modal)
        assert process.stdout.readline().startswith(f"Rejected: answer {answer_id}")
    (stored,) = copy.json("reject", "--list")
    assert (stored["rejected_id"], stored["reviewer"], stored["reason"]) == (answer_id, "ann", "<b>wrong</b> one")
    assert max(answered) < 400
    # Its fonts. Had tracking been on, it would have asked for more.
    assert {(urlsplit(each.url).hostname, each.failure) for each in outside if each.url.startswith("http")} == {
        ("fonts.googleapis.com", "csp")
    }


def test_frames_are_served_on_loopback_alone_and_a_tag_removed_at_the_last_moment_counts(copy, page, tmp_path):
    if not shutil.which("strace"):
        pytest.skip("no strace on PATH")
    ((frame_id,), *_) = copy.sql("SELECT frame_id FROM frames WHERE dataset = 'discs'")
    copy.run("reject", frame_id, "--why", "blurred")
    trace = tmp_path / "trace"
    tracing = ["strace", "-f", "--seccomp-bpf", "-e", "trace=connect,bind,sendto", "-e", "signal=none", "-o", trace]
    with browsing(copy, "--where", f"frame_id = '{frame_id}'", prefix=tracing) as (_, url):
        with httpx2.Client(base_url=url.partition("?")[0], trust_env=False) as client:
            paths = ("/", "/?token=wrong", f"/media?filepath={copy.folder}/groundmill.yaml", "/groundmill/tags")
            assert {client.get(path).status_code for path in paths} == {403}
            client.get(url)
            assert client.post("/graphql", json={"query": "{doNotTrack}"}).json() == {"data": {"doNotTrack": True}}
            assert client.get("/groundmill/tags", headers={"Sec-Fetch-Site": "same-site"}).status_code == 403
        part = open_app(page, url)
        part("action-tag-sample-labels").click()
        page.get_by_title("reject: blurred").locator("..").get_by_role("checkbox").click()
        with page.expect_response(re.compile("/tag$")):
            page.get_by_text("Apply", exact=True).click()
    assert copy.json("reject", "--list") == []
    addresses = re.findall(r'sa_family=AF_INET6?,[^}]*?"([^"]+)"', trace.read_text())
    assert "127.0.0.1" in addresses
    assert set(addresses) <= {"127.0.0.1", "::1"}
