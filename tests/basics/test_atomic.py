"""Publishing a file or a folder whole."""

import os

import pytest

from groundmill.util.atomic import atomic_file, move_into_place


def test_a_failed_write_keeps_the_old_file_and_leaves_no_draft(tmp_path):
    (path := tmp_path / "settings").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_file(path) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def test_the_content_reaches_the_disk_before_the_rename_and_the_new_name_after_it(tmp_path, monkeypatch):
    draft, published = tmp_path / "draft", tmp_path / "model"
    (draft / "inner").mkdir(parents=True)
    (draft / "inner/weights").write_text("whole")
    before = {each.stat().st_ino: False for each in (draft, draft / "inner", draft / "inner/weights")}
    synced = {}
    monkeypatch.setattr(os, "fsync", lambda file: synced.update({os.fstat(file).st_ino: published.exists()}))
    move_into_place(draft, published)
    assert synced == before | {tmp_path.stat().st_ino: True}
    assert (published / "inner/weights").read_text() == "whole"
