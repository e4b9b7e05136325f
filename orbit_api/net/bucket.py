"""A folder in an S3-compatible bucket. Its endpoint and credentials are found as the AWS command line finds them."""

import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import IO, Any, NamedTuple

from orbit_api.primitives.errors import InvalidInput, TransferFailed, quoted

LINK_LIFE_S = 7 * 86400  # The longest that S3 allows.
_URL = re.compile(r"s3://([a-z0-9][a-z0-9._-]{1,254})(?:/+([^\s?#]{0,512}?))?/*", re.IGNORECASE)
_MISSING = ("404", "NoSuchKey")


class StoredObject(NamedTuple):
    name: str
    size_bytes: int
    written_s: float


def parse_store(url: str) -> str:
    """Returns s3://BUCKET or s3://BUCKET/PREFIX, with no slash at the end."""
    if not (found := _URL.fullmatch(url.strip())) or not url.isprintable():
        raise InvalidInput(f"{quoted(url)} must be written as s3://BUCKET/PREFIX", "--files-store")
    return "/".join(filter(None, (f"s3://{found[1]}", found[2])))


class Bucket:
    """Its methods block, may be called from any thread, and raise TransferFailed with the cause."""

    def __init__(self, url: str) -> None:
        self.url = parse_store(url)
        self._name, _, prefix = self.url.removeprefix("s3://").partition("/")
        self._prefix = prefix and f"{prefix}/"

    def check(self) -> None:
        """Checks that the bucket exists, and that these credentials can list it."""
        with self._reporting():
            self._s3.list_objects_v2(Bucket=self._name, Prefix=self._prefix, MaxKeys=1)

    def put(self, name: str, content: IO[bytes]) -> None:
        """The object appears only once it is whole."""
        with self._reporting():
            self._s3.upload_fileobj(content, self._name, self._prefix + name)

    def get(self, name: str, into: IO[bytes]) -> bool:
        """Downloads an object, and returns whether it exists."""
        with self._reporting():
            try:
                shutil.copyfileobj(self._s3.get_object(Bucket=self._name, Key=self._prefix + name)["Body"], into)
            except self._s3.exceptions.ClientError as error:
                if error.response["Error"]["Code"] not in _MISSING:
                    raise
                return False
        return True

    def list(self, start: str = "") -> Iterator[StoredObject]:
        """The objects whose names begin with `start`."""
        with self._reporting():
            pages = self._s3.get_paginator("list_objects_v2").paginate(Bucket=self._name, Prefix=self._prefix + start)
            for each in (each for page in pages for each in page.get("Contents", ())):
                yield StoredObject(each["Key"][len(self._prefix) :], each["Size"], each["LastModified"].timestamp())

    def delete(self, names: Iterable[str]) -> None:
        with self._reporting():
            for name in names:
                self._s3.delete_object(Bucket=self._name, Key=self._prefix + name)

    def link(self, name: str, *, writes: bool = False) -> str:
        """A presigned URL. Anyone who has it can read the object or, with `writes`, write it, for LINK_LIFE_S."""
        with self._reporting():
            method, place = "put_object" if writes else "get_object", {"Bucket": self._name, "Key": self._prefix + name}
            return str(self._signer.generate_presigned_url(method, place, LINK_LIFE_S))

    @property
    def has_temporary_credentials(self) -> bool:
        """Whether the credentials expire. Links stop working when their credentials do."""
        with self._reporting():
            return bool((credentials := self._session.get_credentials()) and credentials.token)

    @cached_property
    def _session(self) -> Any:
        import boto3

        return boto3.Session()

    @cached_property
    def _s3(self) -> Any:
        return self._client(None)

    @cached_property
    def _signer(self) -> Any:
        """The client that signs links.

        AWS redirects calls to the bucket's region but not links, so it uses that region.
        """
        reply = self._s3.list_objects_v2(Bucket=self._name, Prefix=self._prefix, MaxKeys=1)
        is_at_aws = self._s3.meta.endpoint_url.endswith((".amazonaws.com", ".amazonaws.com.cn"))
        region = reply["ResponseMetadata"]["HTTPHeaders"].get("x-amz-bucket-region")
        return self._client(region, {"addressing_style": "virtual"} if is_at_aws else None)

    def _client(self, region: str | None, addressing: dict[str, str] | None = None) -> Any:
        from botocore.config import Config

        config = Config(
            signature_version="s3v4",
            s3=addressing,
            connect_timeout=5,
            retries={"mode": "standard", "total_max_attempts": 3},
            request_checksum_calculation="when_required",  # Many stores lack the newer checksums.
            response_checksum_validation="when_required",
        )
        return self._session.client("s3", region_name=region, config=config)

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            from boto3.exceptions import Boto3Error
            from botocore.exceptions import BotoCoreError, ClientError
        except ModuleNotFoundError:
            advice = "pip install the wheel, or '.' in a clone, with [s3] after it"
            raise TransferFailed(f"--files-store needs the s3 extra; {advice}") from None
        try:
            yield
        except (Boto3Error, BotoCoreError, ClientError, ValueError) as error:
            raise TransferFailed(f"the bucket {self.url} cannot be used: {error}") from None
