"""Runs the commands of docs/tutorial.md with the real models, and compares what they print with the page."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parent.parent
BLOCKS = re.findall(r"```(sh|text)\n(.*?)```", (REPOSITORY / "docs/tutorial.md").read_text(), re.DOTALL)
END_OF_STEP = "--- end of step ---"


def comparable_lines(text):
    """Counts and hashes vary with the processor, and the width of a table's columns with them."""
    return [" ".join(re.sub(r"\b[0-9a-f]*\d[0-9a-f]*\b", "N", line).split()) for line in text.splitlines()]


@pytest.mark.slow
def test_the_tutorial_goes_from_a_recording_to_a_trained_model(tmp_path):
    (tmp_path / "groundmill").symlink_to(REPOSITORY / "groundmill")
    script = "".join(f"{code}echo '{END_OF_STEP}'\n" for language, code in BLOCKS if language == "sh")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    run = subprocess.run(
        ["bash", "-e", "-c", script],
        cwd=tmp_path,
        env=os.environ | {"PATH": path},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert run.returncode == 0, run.stdout

    outputs = iter(run.stdout.split(END_OF_STEP))
    for language, block in BLOCKS:
        if language == "sh":
            printed = next(outputs)
        else:
            assert set(comparable_lines(block)) - {"..."} <= set(comparable_lines(printed)), printed

    from transformers import AutoModelForImageTextToText

    workspace = tmp_path / "groundmill-tutorial"
    assert 'id="labels"' in (workspace / "reports/pilot.html").read_text()
    assert AutoModelForImageTextToText.from_pretrained(workspace / "model").config.model_type == "idefics3"
