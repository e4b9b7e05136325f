"""A Job's upload and results in the user's bucket, and the Secret that holds the pods' links to them."""

import base64
import json
import re
import time
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from typing import IO

from orbit_api.client.connections.archives import Uploadable, as_stream
from orbit_api.client.kubernetes.adapter.api import SECRETS, Api
from orbit_api.client.kubernetes.adapter.marks import notes_on
from orbit_api.client.kubernetes.adapter.pod_files import links_name
from orbit_api.client.kubernetes.formats.object_sets import Json
from orbit_api.model.mission import Mission
from orbit_api.model.proposals import Cause, refused
from orbit_api.net.bucket import LINK_LIFE_S, Bucket
from orbit_api.primitives.errors import OrbitError, TransferFailed

FILES_ANNOTATION = "orbit/files"  # STORE/jobs/TOKEN
LINKS_LABEL = "orbit/links"
_PLACE = re.compile(r"(.*)/jobs/([0-9a-f]{32})")
_CLOCK_SKEW_S = 5.0
_MOST_TASKS = 1000  # Each task has two links, and a Secret holds 1 MiB.


def token_of(workload: Json) -> str:
    """The token that names the workload's folder in the bucket. Empty if the workload has no files."""
    return found[2] if (found := _PLACE.fullmatch(notes_on(workload).get(FILES_ANNOTATION, ""))) else ""


class JobFiles:
    """Each Job has a folder of its own in the store, named by a random token."""

    def __init__(self, store: str) -> None:
        self._store = store

    def place(self, mission: Mission, token: str) -> str:
        """The value for FILES_ANNOTATION. Raises Refused if the Mission's files cannot go through a bucket."""
        if not self._store:
            advice = "name one with --files-store s3://BUCKET/PREFIX, which `orbit profile save` keeps"
            raise refused(Cause.CONFLICT, f"its uploads and downloads go through a bucket; {advice}")
        if mission.modules[0].downloads and _tasks_of(mission) > _MOST_TASKS:
            raise refused(Cause.CONFLICT, f"a Job with downloads may have {_MOST_TASKS:,} tasks at most")
        if mission.modules[0].downloads and mission.modules[0].time_limit_s >= LINK_LIFE_S:
            raise refused(Cause.CONFLICT, "a Job with downloads must end within 7 days, when its links expire")
        return f"{self.bucket.url}/jobs/{token}"

    @cached_property
    def bucket(self) -> Bucket:
        return Bucket(self._store)

    def check_links_will_last(self) -> None:
        """Raises Refused if the credentials are temporary. For work that has no attached client to renew its links."""
        if self.bucket.has_temporary_credentials:
            cause = "your S3 credentials are temporary, and its links to the bucket would expire with them"
            raise refused(Cause.CONFLICT, f"{cause}; use access keys, or run it without --detach")

    def tasks_with_results(self, workload: Json) -> set[str]:
        """The tasks that have sent results since this Job, and not an earlier attempt, was created."""
        folder = f"jobs/{self.own_token(workload)}/results-"
        made_s = datetime.fromisoformat(workload["metadata"]["creationTimestamp"]).timestamp() - _CLOCK_SKEW_S
        return {
            e.name.removeprefix(folder).removesuffix(".tar") for e in self.bucket.list(folder) if e.written_s >= made_s
        }

    def put_upload(self, token: str, upload: Uploadable) -> None:
        self.bucket.put(f"jobs/{token}/upload.tar", as_stream(upload))

    def get(self, workload: Json, name: str, into: IO[bytes]) -> bool:
        """Downloads an archive, and returns whether it exists. `name` is "upload" or "results-TASK"."""
        return self.bucket.get(f"jobs/{self.own_token(workload)}/{name}.tar", into)

    def own_token(self, workload: Json) -> str:
        """The workload's token, if its files are in this user's store.

        Others can write the annotation, so it never chooses the bucket.
        """
        place, token = notes_on(workload).get(FILES_ANNOTATION, ""), token_of(workload)
        if not self._store or place != f"{self.bucket.url}/jobs/{token}":
            raise TransferFailed(f"its files need --files-store {place.rpartition('/jobs/')[0]!a:.600}")
        return token

    def link(self, api: Api, mission: Mission, token: str, owner: Json | None = None) -> None:
        """Writes new links to the Secret that the pods mount. The Secret is deleted along with its `owner`."""
        module, folder, links = mission.modules[0], f"jobs/{token}", dict[str, str]()
        if module.upload:
            links["upload"] = self.bucket.link(f"{folder}/upload.tar")
        for task in range(_tasks_of(mission) if module.downloads else 0):
            links[f"get-{task}"] = self.bucket.link(name := f"{folder}/results-{task}.tar")
            links[f"put-{task}"] = self.bucket.link(name, writes=True)
        texts = {key: f"url = {json.dumps(link)}\n" for key, link in links.items()}
        texts["expires"] = str(int(time.time()) + LINK_LIFE_S)
        metadata: Json = {"name": links_name(token), "namespace": mission.team, "labels": {LINKS_LABEL: "true"}}
        if owner:
            job = {"apiVersion": "batch/v1", "kind": "Job"} | {key: owner["metadata"][key] for key in ("name", "uid")}
            metadata["ownerReferences"] = [job]
        data = {key: base64.b64encode(text.encode()).decode() for key, text in texts.items()}
        api.apply(SECRETS, {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data})

    def delete(self, api: Api, namespace: str, token: str) -> None:
        if secret := api.get(SECRETS.path(namespace, links_name(token))):
            api.delete(SECRETS, secret)
        self.bucket.delete([each.name for each in self.bucket.list(f"jobs/{token}/")])

    def clean_up(self, api: Api, namespace: str, token: str) -> None:
        """Deletes the files of a Job that was never created or never ran.

        Ignores errors, so as not to hide the cause.
        """
        with suppress(OrbitError):
            if self._store:
                self.delete(api, namespace, token)


def _tasks_of(mission: Mission) -> int:
    module = mission.modules[0]
    return module.indexes.bit_length() or module.completions or module.replicas
