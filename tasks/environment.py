"""Environment variables that keep Ray, Prefect and the hub client from contacting anyone unasked."""

import os

_QUIET = {
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    "RAY_ENABLE_AUTO_CONNECT": "0",  # or any stray call into Ray starts a default one, which probes cloud addresses
    "RAY_USAGE_STATS_ENABLED": "0",
}


def cluster_address() -> str | None:
    address = os.environ.get("RAY_ADDRESS", "").strip()
    return address if address not in ("", "local") else None


def show_hidden_gpus() -> None:
    """Ray may hide them from a task that asks for none."""
    if not os.environ.get("CUDA_VISIBLE_DEVICES", "any"):
        del os.environ["CUDA_VISIBLE_DEVICES"]


def silence_telemetry() -> None:
    """Must run before Ray or Prefect is imported, since both read these once."""
    for name, value in _QUIET.items():
        os.environ.setdefault(name, value)
    if cluster_address() is None:
        # Despite its name, this binds Ray to loopback on Linux too.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
