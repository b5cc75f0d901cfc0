"""The round trip, through a real Potato server and a real browser. The verdicts clicked in here are test data."""

import importlib.util
import json
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager

import httpx2
import psutil
import pytest

from groundmill.lake.commits import Lake
from groundmill.lake.reviews import reviews_by_episode
from groundmill.review.project import write_project
from tests import stand_ins
from tests.support.lerobot_writer import SIZE, write_lerobot
from tests.support.processes import answers, wait_until
from tests.support.releases import build
from tests.support.scripted_server import unused_port
from tests.support.workspaces import WorkspaceDriver

pytestmark = pytest.mark.skipif(
    not importlib.util.find_spec("potato"), reason="Potato is not installed: see the extra `review`"
)

MARKUP = """</script><b class=markup>"bold"</b> {{ 7 * 7 }} & it's"""


@contextmanager
def serving(project, trace):
    port = unused_port()
    strace = ["strace", "-D", "-f", "--seccomp-bpf", "-e", "trace=connect,bind,sendto", "-s", "0", "-o", str(trace)]
    command = [sys.executable, "-m", "potato", "start", "config.yaml", "-p", str(port)]
    with subprocess.Popen([*(strace if shutil.which("strace") else ()), *command], cwd=project) as server:
        try:
            wait_until(lambda: server.poll() is not None or answers(f"http://127.0.0.1:{port}/"), "Potato")
            listening = [each for each in psutil.Process(server.pid).net_connections() if each.status == "LISTEN"]
            assert [each.laddr.ip for each in listening] == ["127.0.0.1"]
            yield f"http://127.0.0.1:{port}/"
        finally:
            server.terminate()


class Reviewer:
    """Uses only the mouse and the keyboard."""

    def __init__(self, page, url, login):
        self.page = page
        page.goto(url)
        page.locator("input[name=email]").first.fill(login["username"])
        page.locator("input[name=pass]").first.fill(login["password"])
        self.go("Enter")

    def go(self, key):
        with self.page.expect_navigation():
            self.page.keyboard.press(key)
        self.page.wait_for_selector("body.review-ready")

    def choose(self, text, nth=0):
        self.page.locator(".grounding-expression-text").get_by_text(text, exact=True).nth(nth).click()

    def press(self, keys):
        self.page.keyboard.type(keys)

    def on_screen(self, x, y):
        left, top, width, height = self.page.evaluate(
            """() => {
                const {image, canvas} = document.querySelector('.image-annotation-container').annotationManager;
                const corner = canvas.getElement().getBoundingClientRect();
                return [corner.x + image.left, corner.y + image.top, image.getScaledWidth(), image.getScaledHeight()];
            }"""
        )
        return left + x * width / SIZE[0], top + y * height / SIZE[1]

    def drag(self, x1, y1, x2, y2):
        self.page.mouse.move(*self.on_screen(x1, y1))
        self.page.mouse.down()
        self.page.mouse.move(*self.on_screen(x2, y2), steps=2)
        self.page.mouse.up()

    def point(self, x, y):
        self.press("k")
        self.page.mouse.click(*self.on_screen(x, y))
        self.press("r")

    def name(self, name, caption=""):
        self.press("e")
        self.press(name)
        self.page.keyboard.press("Tab")
        self.page.keyboard.insert_text(caption)
        self.page.keyboard.press("Enter")


def test_corrections_made_in_potato_survive_annotating_again_and_win_in_the_release(tmp_path, page, monkeypatch):
    mill = WorkspaceDriver(
        tmp_path / "workspace", write_lerobot(tmp_path / "discs", 1, tasks=(f"put the banana in the cup {MARKUP}",) * 2)
    )
    mill.annotate_in_process()
    project, trace = tmp_path / "it's a review", tmp_path / "trace"
    sent = mill.run("review", "send", "--out", project, "--frames", 3, "--reviewer", "ann", "--reviewer", "bob")
    assert "3 frames with 9 labels" in sent.stdout
    logins = [json.loads(line) for line in (project / "logins.jsonl").read_text().splitlines()]
    first, second, third = items = [json.loads(line) for line in (project / "items.jsonl").read_text().splitlines()]
    label = second["groundmill"]["expressions"][0]  # made to look as a label with markup would
    label["name"] = label["text"] = second["expressions"][label["id"]] = MARKUP
    (project / "items.jsonl").write_text("".join(json.dumps(item) + "\n" for item in items))
    requested, errors = [], []
    page.on("request", lambda request: requested.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))

    with serving(project, trace) as url:
        ann = Reviewer(page, url, logins[0])
        assert page.inner_text(".review-instruction") == f"put the banana in the cup {MARKUP}"
        assert page.inner_text(".review-question") == "banana?"
        ann.point(36, 90)
        ann.press("yn")  # the banana is right, and the first cup is not
        ann.name("Sponges", caption=MARKUP)  # the second is a sponge,
        ann.drag(155, 95, 155, 103)  # and lower down
        ann.choose("Any other banana?")
        ann.drag(10, 25, 40, 55)
        ann.press("n")
        ann.choose("Any other cup?")
        ann.press("n")
        ann.choose("Anything else?")
        ann.drag(60, 95, 100, 120)
        ann.name("hammer")
        ann.go("ArrowRight")
        assert page.inner_text(".review-question") == page.inner_text(".grounding-expression-text") == MARKUP
        assert not page.locator(".markup").count()
        ann.go("ArrowLeft")  # opening a frame again must not lose or move anything
        ann.choose("cup?", nth=1)
        ann.go("ArrowRight")

        bob = Reviewer(page.context.browser.new_page(), url, logins[1])
        bob.point(44, 90)
        bob.press("y")
        bob.go("ArrowRight")
    assert not errors
    assert all(each.startswith((url, "data:")) for each in requested)
    if shutil.which("strace"):
        assert set(re.findall(r'(?:inet_addr\(|AF_INET6, )"([^"]+)"', trace.read_text())) - {"::1"} == {"127.0.0.1"}

    taken = mill.json("review", "take", project)
    counts = {
        name: {key: n for key, n in row.items() if n and key != "unanswered"}
        for name, row in taken["annotators"].items()
    }
    once_each = dict.fromkeys(("accepted", "corrected", "rejected", "complete", "absent", "added"), 1)
    assert counts == {"ann": once_each, "bob": {"accepted": 1}}
    assert (taken["frames_reviewed"], taken["unanswered"]) == (1, taken["expressions"] - 6)
    # Each click lands on a whole pixel of the screen.
    assert taken["agreement"]["points"]["mean_distance"] * SIZE[0] == pytest.approx(8, abs=2)
    reviews = reviews_by_episode(Lake(mill.folder / "lake"))["discs", "0"]
    marks = [mark for each in reviews for mark in each.marks]
    assert sorted(mark.point[0] for mark in marks if mark.point) == pytest.approx([36, 44], abs=1.5)
    assert [mark.caption for mark in marks if mark.caption] == [MARKUP]

    # Another detector gives every object a new id.
    mill.configure(stages=stand_ins.STAGES | {"detect": {"backend": f"{__name__}:OtherDetector"}})
    mill.annotate_in_process()
    columns = "SELECT label, origin, mask IS NOT NULL, [x1, y1, x2, y2] FROM objects WHERE kept AND frame_id ="
    assert mill.sql(f"{columns} '{first['id']}' ORDER BY label, x1") == [
        ("banana", "review", False, pytest.approx([10, 25, 40, 55], abs=1)),
        ("banana", "review", True, pytest.approx([28, 78, 53, 103], abs=1)),
        ("hammer", "review", False, pytest.approx([60, 95, 100, 120], abs=1)),
        ("sponge", "review", False, pytest.approx([143, 91, 168, 116], abs=1.5)),
    ]
    for unanswered in (second, third):
        assert [row[1] for row in mill.sql(f"{columns} '{unanswered['id']}'")] == ["model"] * 3

    build(mill)
    asked = mill.sql(f"SELECT query ->> 'name', family, answer FROM qa WHERE frame_ids = ['{first['id']}']")
    assert {name for name, _, _ in asked} & {"hammer", "sponge"}
    assert {answer for name, _, answer in asked if name == "cup"} <= {"no", "none", "0"}
    assert {answer for name, family, answer in asked if (name, family) == ("banana", "count")} <= {"2"}


@pytest.mark.slow
def test_only_a_reviewer_with_their_password_gets_in(tmp_path):
    mill, project = WorkspaceDriver(tmp_path / "workspace", write_lerobot(tmp_path / "discs", 1)), tmp_path / "project"
    (item,) = write_project(mill.annotate_in_process().lake, project, 1, "random", None, 0)
    login = json.loads((project / "logins.jsonl").read_text())
    assert (project / "logins.jsonl").stat().st_mode & 0o777 == 0o600

    def sees_the_frame(form, name, password):
        with httpx2.Client(base_url=url, follow_redirects=True, trust_env=False, timeout=60) as browser:
            browser.post(form, data={"email": name, "pass": password})
            return item.id in browser.get("annotate").text

    with serving(project, tmp_path / "trace") as url:
        assert not sees_the_frame("auth", login["username"], "")
        assert not sees_the_frame("register", "stranger", "a password of their own")
        assert sees_the_frame("auth", login["username"], login["password"])


class OtherDetector(stand_ins.Detector):
    pass
