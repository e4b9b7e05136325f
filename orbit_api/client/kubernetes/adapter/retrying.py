"""Runs a Job again. Kubernetes cannot restart a Job that has ended, so the Job is replaced by a copy."""

import copy
import json
import shlex

from platformdirs import user_state_path

from orbit_api.client.kubernetes.adapter import marks, status
from orbit_api.client.kubernetes.adapter.api import JOBS, Api
from orbit_api.client.kubernetes.adapter.job_files import JobFiles, token_of
from orbit_api.client.kubernetes.adapter.sets import KUEUE_LABEL
from orbit_api.client.kubernetes.formats.object_sets import Json
from orbit_api.disk.atomic_write import save
from orbit_api.model.proposals import Cause, refused
from orbit_api.model.status import MissionStatus
from orbit_api.primitives.errors import OrbitError

_SET_BY_SERVER = tuple(
    f"{prefix}{key}" for prefix in ("", "batch.kubernetes.io/") for key in ("controller-uid", "job-name")
)
_OF_THE_LAST_RUN = (status.CANCELLED_ANNOTATION, status.DEADLINE_ANNOTATION, marks.PARALLELISM_ANNOTATION)


def replace_job(api: Api, job: Json, ended: MissionStatus, files: JobFiles) -> None:
    """Replaces the Job. Raises Refused, and changes nothing, unless the server would accept the new Job."""
    if ended.succeeded:
        cause = f"Kubernetes would also run its {ended.succeeded} tasks that succeeded again"
        raise refused(Cause.CONFLICT, f"{cause}; delete it, and submit it again")
    again, token = _as_new(job), token_of(job) and files.own_token(job)
    api.create(JOBS, again | {"metadata": again["metadata"] | {"name": "", "generateName": "retry-"}}, dry_run=True)
    if token:
        files.link(api, ended.admitted.mission, token)  # With no owner for now, so that the links outlast the old Job.
    saved = user_state_path("orbit", ensure_exists=True) / f"retry-{job['metadata']['uid'][:36].replace('/', '')}.json"
    save(saved, json.dumps(again).encode(), private=True)  # In case this process dies right after the delete.
    try:
        api.delete(JOBS, job)
        made = api.create(JOBS, again)
    except (OrbitError, KeyboardInterrupt) as error:
        advice = f"if the Job has gone, `kubectl create -f {shlex.quote(str(saved))}` makes the new one"
        raise OrbitError(f"the retry was cut short ({str(error) or 'interrupted'}); {advice}") from None
    saved.unlink()
    if token:
        files.link(api, ended.admitted.mission, token, made)


def _as_new(job: Json) -> Json:
    spec, notes = copy.deepcopy(job["spec"]), marks.notes_on(job)
    if not spec.get("manualSelector"):
        del spec["selector"]
        labels = spec["template"]["metadata"]["labels"]
        spec["template"]["metadata"]["labels"] = {
            key: value for key, value in labels.items() if key not in _SET_BY_SERVER
        }
    if status.CANCELLED_ANNOTATION in notes:
        spec["parallelism"] = int(notes.get(marks.PARALLELISM_ANNOTATION, 1))
        spec["activeDeadlineSeconds"] = int(notes.get(status.DEADLINE_ANNOTATION, 0)) or None
    spec["suspend"] = KUEUE_LABEL in job["metadata"]["labels"]
    metadata = {key: job["metadata"][key] for key in ("name", "namespace")}
    metadata["labels"] = {key: value for key, value in job["metadata"]["labels"].items() if key not in _SET_BY_SERVER}
    metadata["annotations"] = {key: value for key, value in notes.items() if key not in _OF_THE_LAST_RUN}
    metadata["annotations"][marks.UNSTARTED_ANNOTATION] = "0"  # The Job has started once, so it may not move.
    return {"apiVersion": JOBS.api_version, "kind": JOBS.kind, "metadata": metadata, "spec": spec}
