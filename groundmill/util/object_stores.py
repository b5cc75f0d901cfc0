"""Clients for S3 and Google Cloud Storage that ask no metadata address unless they are told to."""

import configparser
import os
import re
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


def s3_options(patience_s: int, region: str | None = None) -> dict[str, Any]:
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
    profile = _aws_profile()
    region = region or os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION") or profile.get("region")
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    return {
        "anonymous": container_role and not (opted_in or has_keys),
        "region": region or "us-east-1",
        "connect_timeout": patience_s,
        "retry_strategy": fs.AwsStandardS3RetryStrategy(max_attempts=2 if patience_s <= LISTING_PATIENCE_S else 5),
        **_endpoint(endpoint or profile.get("endpoint_url"), "https"),
    }


def _aws_profile() -> dict[str, str]:
    """The settings of the profile in use, as the AWS command line reads them: the credentials file's win."""
    name = os.environ.get("AWS_PROFILE") or os.environ.get("AWS_DEFAULT_PROFILE") or "default"
    settings: dict[str, str] = {}
    for variable, prefix in (("AWS_CONFIG_FILE", "profile "), ("AWS_SHARED_CREDENTIALS_FILE", "")):
        sections, path = configparser.RawConfigParser(strict=False), Path(os.environ.get(variable, "")).expanduser()
        try:
            sections.read(path, encoding="utf-8-sig")
        except (configparser.Error, UnicodeError) as error:  # its own message may quote a line with a secret key
            raise BadInput(f"{path} cannot be read as AWS settings ({type(error).__name__}).") from None
        for title in filter(sections.has_section, (name if name == "default" else "", prefix + name)):
            settings |= sections[title]
    return settings


def bucket_region(bucket: str) -> str | None:
    """Where S3 says that a bucket is, if that is not the user's own region. It tells even a key that it refuses."""
    try:
        connect_store("s3", LISTING_PATIENCE_S).get_file_info(bucket)
    except OSError as error:  # Arrow passes the reply's header on only in its message
        if found := re.search(r"bucket is located in '([a-z0-9-]+)'", str(error)):
            return found[1]
    return None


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


def connect_store(scheme: str, patience_s: int, region: str | None = None) -> Any:
    if scheme == "s3":
        return fs.S3FileSystem(**s3_options(patience_s, region))
    return fs.GcsFileSystem(**gcs_options(patience_s))
