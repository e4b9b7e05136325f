"""A real S3 server on loopback: SeaweedFS."""

import secrets
import signal
import subprocess
from contextlib import contextmanager, suppress

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from orbit_cli.demo.processes import wait_for
from tests.harness.etcd import free_addresses
from tests.harness.lab import clean_environment, program


class S3:
    """`variables` lead any client to it, and to nothing else."""

    def __init__(self, folder):
        folder.mkdir()
        parts = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
        ports = {part: address.split(":")[1] for part, address in zip(parts, free_addresses(len(parts)), strict=True)}
        keys = {"AWS_ACCESS_KEY_ID": secrets.token_hex(8), "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16)}
        self.variables = keys | {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        flags = ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-s3", "-s3.port.iceberg=0"]
        flags += [f"-dir={folder}", "-master.volumeSizeLimitMB=64", "-volume.max=100", "-volume.minFreeSpace=0"]
        with (folder / "log").open("w") as log:
            self._process = subprocess.Popen(
                [program("weed"), "server", *flags, *(f"-{part}={port}" for part, port in ports.items())],
                env=clean_environment() | keys,
                cwd=folder,
                stdout=log,
                stderr=log,
            )
        self._client = boto3.Session(*keys.values()).client(
            "s3",
            "us-east-1",
            endpoint_url=self.variables["AWS_ENDPOINT_URL"],
            config=Config(retries={"max_attempts": 0}),
        )
        try:
            wait_for(self._stores, "SeaweedFS", 120)
        except BaseException:
            self.close()
            raise

    def new_store(self):
        return f"s3://orbit/{secrets.token_hex(4)}"

    def names_in(self, store):
        listed = self._client.list_objects_v2(Bucket="orbit", Prefix=store.removeprefix("s3://orbit/"))
        return [each["Key"] for each in listed.get("Contents", ()) if not each["Key"].endswith("/")]

    @contextmanager
    def frozen(self):
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    def close(self):
        self._client.close()
        self._process.kill()
        self._process.wait()

    def _stores(self):
        with suppress(BotoCoreError, ClientError):
            self._client.create_bucket(Bucket="orbit")
        with suppress(BotoCoreError, ClientError):
            return self._client.put_object(Bucket="orbit", Key="ready", Body=b"x" * 4096)
