"""vLLM is not left to ask NVIDIA's server for kernels."""

import pytest
import requests

from groundmill.errors import GroundmillError
from groundmill.models.refs import ModelRef
from groundmill.models.vlm.vllm_server import NO_KERNEL_DOWNLOADS, Replica
from groundmill.settings.schema import VllmSettings


@pytest.mark.parametrize(
    ("named", "seen"), [("", r"\[file:///nonexistent/\] \[1\]"), ("file:///mirror/", r"\[file:///mirror/\] \[\]")]
)
def test_a_replica_downloads_kernels_only_from_a_server_that_the_user_names(tmp_path, monkeypatch, named, seen):
    monkeypatch.setenv("FLASHINFER_CUBINS_REPOSITORY", named)
    monkeypatch.delenv("FLASHINFER_NO_DOWNLOAD", raising=False)
    (command := tmp_path / "vllm").write_text(
        '#!/bin/sh\necho "[$FLASHINFER_CUBINS_REPOSITORY] [$FLASHINFER_NO_DOWNLOAD]"\n'
    )
    command.chmod(0o755)
    with pytest.raises(GroundmillError, match=seen):
        Replica(VllmSettings(command=str(command)), ModelRef(str(tmp_path), "r"), 1)


def test_flashinfers_client_cannot_connect_to_the_address_that_it_is_given():
    with requests.Session() as session, pytest.raises(requests.exceptions.InvalidSchema):
        session.get_adapter(NO_KERNEL_DOWNLOADS["FLASHINFER_CUBINS_REPOSITORY"])
