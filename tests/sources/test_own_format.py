import os
import re

from PIL import Image

from tests.support.processes import REPOSITORY
from tests.support.workspaces import WorkspaceDriver


def test_the_documented_reader_goes_from_add_to_a_release_with_no_model(tmp_path, prefect_url):
    package, data = tmp_path / "site", tmp_path / "boxes"
    (package / "mine-1.dist-info").mkdir(parents=True)
    (package / "mine-1.dist-info/METADATA").write_text("Name: mine\nVersion: 1\n")
    (package / "mine-1.dist-info/entry_points.txt").write_text(
        "[groundmill.formats]\nbox-files = my_package:BoxFiles\n"
    )
    page = (REPOSITORY / "docs/guides/own-format.md").read_text()
    (package / "my_package.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    data.mkdir()
    for name, lines in {"a": "cup 20 10 60 50", "b": "plate 100 0 200 100", "absent": "cup 0 0 9 9"}.items():
        (data / f"{name}.boxes").write_text(lines)
        if name != "absent":
            Image.new("RGB", (200, 100), "teal" if name == "a" else "navy").save(data / f"{name}.png")

    # The real profile's models are set, and no hub can be reached: a labelled set needs none of them.
    mill = WorkspaceDriver(tmp_path / "workspace", prefect_url=prefect_url, stages={})
    mill.environment |= {
        "PYTHONPATH": os.pathsep.join([str(package), str(REPOSITORY)]),
        "HF_HOME": str(tmp_path / "empty"),
        "HF_HUB_OFFLINE": "1",
    }
    assert "box-files" in mill.run("add", data).stdout
    mill.run("release", "1.5m")
    assert mill.sql("SELECT episode, status FROM episodes ORDER BY 1") == [
        ("a", "done"),
        ("absent", "unreadable"),
        ("b", "done"),
    ]
    assert mill.sql("SELECT source_path, image FROM frames WHERE episode = 'a'") == [
        (str(data / "a.png"), (data / "a.png").read_bytes())
    ]
    assert mill.sql("SELECT DISTINCT origin FROM objects") == [("dataset",)]
    answers = mill.sql("SELECT query ->> 'name', answer FROM qa WHERE template IN ('category.box', 'existence.yes_no')")
    assert set(answers) == {
        *((name, word) for name in ("cup", "plate") for word in ("yes", "no")),
        ("cup", "[100, 100, 300, 500]"),
        ("plate", "[500, 0, 1000, 1000]"),
    }
    assert mill.json("status")["stages"] == [{"stage": "import", "done": 2, "pending": 0, "failed": 0, "unreadable": 0}]
