"""Clients for S3 and Google Cloud Storage that ask no metadata address unless they are told to."""

import os
from datetime import timedelta
from pathlib import Path
from typing import Any

from pyarrow import fs

from groundmill.errors import BadInput

GCE_OPT_IN = "GROUNDMILL_GCE_METADATA"
LISTING_PATIENCE_S = 3  # someone is waiting to hear that the address is wrong
READING_PATIENCE_S = 30

ADVICE = {
    "s3": "Check the bucket, AWS_REGION, AWS_ENDPOINT_URL and your keys. "
    "To use this machine's own role, set AWS_EC2_METADATA_DISABLED=false.",
    "gs": "Check the bucket and GOOGLE_APPLICATION_CREDENTIALS. "
    f"To use this machine's own service account, set {GCE_OPT_IN}=true.",
}


def s3_options(patience_s: int) -> dict[str, Any]:
    """Also stops the SDK from asking a metadata address for a role or a region, which only a variable can do."""
    opted_in = os.environ.get("AWS_EC2_METADATA_DISABLED", "").lower() == "false"
    if not opted_in:
        os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    for variable, name in (("AWS_SHARED_CREDENTIALS_FILE", "credentials"), ("AWS_CONFIG_FILE", "config")):
        if (path := Path.home() / ".aws" / name).is_file():  # named, for workers that have another home
            os.environ.setdefault(variable, str(path))
    # A container's role comes from a metadata address too, and that variable does not cover it.
    container_role = any(name.startswith("AWS_CONTAINER_CREDENTIALS_") for name in os.environ)
    has_keys = bool(os.environ.get("AWS_ACCESS_KEY_ID") and os.environ.get("AWS_SECRET_ACCESS_KEY"))
    return {
        "anonymous": container_role and not (opted_in or has_keys),
        "region": os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION") or "us-east-1",
        "connect_timeout": patience_s,
        "retry_strategy": fs.AwsStandardS3RetryStrategy(max_attempts=2 if patience_s <= LISTING_PATIENCE_S else 5),
        **_endpoint(os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL"), "https"),
    }


def gcs_options(patience_s: int) -> dict[str, Any]:
    """Anonymous without a credentials file, because the client would go on to ask a metadata address."""
    emulator = os.environ.get("STORAGE_EMULATOR_HOST")
    signs_in = not emulator and (_name_google_credentials() or os.environ.get(GCE_OPT_IN, "").lower() == "true")
    return {"anonymous": not signs_in, "retry_time_limit": timedelta(seconds=patience_s), **_endpoint(emulator, "http")}


def _name_google_credentials() -> bool:
    """Once the variable names a file, the client tries nothing else, and workers with another home find it."""
    named = os.environ.get("GOOGLE_APPLICATION_CREDENTIALS")
    gcloud = Path(os.environ.get("CLOUDSDK_CONFIG") or Path.home() / ".config" / "gcloud")
    path = Path(named or gcloud / "application_default_credentials.json")
    if path.is_file():
        os.environ["GOOGLE_APPLICATION_CREDENTIALS"] = str(path.absolute())
    elif named:
        raise BadInput(f"GOOGLE_APPLICATION_CREDENTIALS names {named}, which does not exist.")
    return path.is_file()


def _endpoint(url: str | None, default_scheme: str) -> dict[str, str]:
    scheme, _, address = (url or "").rstrip("/").rpartition("://")
    return {"scheme": scheme or default_scheme, "endpoint_override": address} if address else {}


def connect_store(scheme: str, patience_s: int) -> Any:
    return fs.S3FileSystem(**s3_options(patience_s)) if scheme == "s3" else fs.GcsFileSystem(**gcs_options(patience_s))
