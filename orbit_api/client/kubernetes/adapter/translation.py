"""Converts Orbit's objects to Kubernetes objects. A Mission becomes a Job, a CronJob or a Deployment."""

import base64
import math
import posixpath
import re
from collections.abc import Iterator, Mapping
from typing import Any

from orbit_api.client.connections.any_cluster import work_id
from orbit_api.client.connections.external import MISSION_TERMS, fields_beyond, not_carried
from orbit_api.client.kubernetes.adapter import pod_files
from orbit_api.client.kubernetes.adapter.status import ATTACHED_ANNOTATION
from orbit_api.client.kubernetes.formats.cluster import GPU_MODEL_LABELS
from orbit_api.client.kubernetes.formats.object_sets import Json
from orbit_api.model.mission import Mission, Module
from orbit_api.model.new_work import SCRATCH
from orbit_api.model.node import AGENT_LABEL
from orbit_api.model.payload import Payload
from orbit_api.model.ports import with_ports
from orbit_api.model.running import Probe
from orbit_api.model.secrets import ConfigMap, Secret, ValuesRef
from orbit_api.rules.constraints import AffinityTerm, Operator, Requirement
from orbit_api.rules.envelope import filled
from orbit_api.rules.resources import CPU, DEVICE_MILLI, GPU, MEMORY, STORAGE, Resources

_POD_LABEL = "orbit/mission"
_MISSION_FIELDS = (*MISSION_TERMS, "labels", "priority_class", "schedule", "deadline_s")
_MODULE_FIELDS = (
    *("name", "replicas", "payloads", "init_payloads", "restart", "grace_s", "time_limit_s", "max_restarts"),
    *(
        "completions",
        "requeue_if_lost",
        "array",
        "attached",
        "rollout",
        "node_name",
        "labels",
        "annotations",
        "stop_delay_s",
    ),
    *("node_selector", "node_affinity", "tolerations", "gpu_models", "upload", "downloads"),
)
_PAYLOAD_FIELDS = (
    *(
        "name",
        "requests",
        "limits",
        "image",
        "needs_image",
        "default_cpu",
        "expands",
        "command",
        "args",
        "env",
        "env_from",
        "mounts",
    ),
    *("working_dir", "sidecar", "readiness", "liveness", "startup", "ports", "container_ports"),
)
_PROBE_FIELDS = ("command", "port", "port_name", "path", "initial_delay_s", "period_s", "timeout_s", "failures")
_SCHEDULE_FIELDS = ("cron", "time_zone", "overlap", "starting_deadline_s", "keep_succeeded", "keep_failed")
_ROLLOUT_FIELDS = ("max_surge", "max_unavailable", "min_ready_s", "progress_deadline_s", "in_place")
_KEPT_S = 7 * 86400
_PORT_NAME = re.compile(r"(?=.{1,15}$)(?=.*[a-z])[a-z0-9]+(-[a-z0-9]+)*")
_EXPANDED = re.compile(r"\$(?=[$(])")  # Kubernetes would take these for variables, or for an escape.


def values_manifest(values: Secret | ConfigMap) -> Json:
    def encoded(data: Mapping[str, bytes]) -> dict[str, str]:
        return {key: base64.b64encode(value).decode() for key, value in data.items()}

    head = {"apiVersion": "v1", "kind": type(values).__name__}
    head_and_name: Json = head | {"metadata": {"name": values.name, "namespace": values.team}}
    if isinstance(values, Secret):
        return head_and_name | {"data": encoded(values.data)}
    texts = {
        key: text for key, value in values.data.items() if (text := value.decode(errors="replace")).encode() == value
    }
    return head_and_name | {
        "data": texts,
        "binaryData": encoded({k: v for k, v in values.data.items() if k not in texts}),
    }


def workload_manifest(mission: Mission, helpers: pod_files.Helpers, *, expires: bool) -> Json:
    """The Mission as a manifest. Raises Refused, naming everything that would be lost.

    A Job that `expires` is deleted a week after it ends, unless it has files, which can be found only through the Job.
    """
    if left_out := list(_left_out(mission)):
        raise not_carried("Kubernetes", left_out)
    module, labels = mission.modules[0], {_POD_LABEL: work_id(mission.key)}
    pod_metadata = _set(labels={**mission.labels, **module.labels, **labels}, annotations=dict(module.annotations))
    template = {"metadata": pod_metadata, "spec": _pod(mission, module, helpers)}
    metadata = {"name": mission.name, "namespace": mission.team, "labels": dict(mission.labels)}
    metadata["annotations"] = {ATTACHED_ANNOTATION: "true"} if module.attached else {}
    if not module.is_job:
        spec = {"replicas": module.replicas, "selector": {"matchLabels": labels}, "template": template}
        spec |= _rollout(module)
        return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec}
    job = _job(module) | _set(template=template, activeDeadlineSeconds=math.ceil(mission.deadline_s))
    if module.requeue_if_lost:
        job["podFailurePolicy"] = {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]}
    if (schedule := mission.schedule) is None:
        job |= _set(ttlSecondsAfterFinished=_KEPT_S * expires * (not pod_files.has_files(module)))
        return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": job}
    times = {"schedule": schedule.cron, "timeZone": schedule.time_zone, "concurrencyPolicy": schedule.overlap}
    spec = _set(**times, startingDeadlineSeconds=math.ceil(schedule.starting_deadline_s), jobTemplate={"spec": job})
    kept = {"successfulJobsHistoryLimit": schedule.keep_succeeded, "failedJobsHistoryLimit": schedule.keep_failed}
    spec |= {name: count for name, count in kept.items() if count is not None}
    return {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": metadata, "spec": spec}


def _left_out(mission: Mission) -> Iterator[str]:
    yield from fields_beyond(mission, _MISSION_FIELDS)
    module, *others = mission.modules
    yield from fields_beyond(module, _MODULE_FIELDS)
    for payload in module.all_payloads:
        yield from fields_beyond(payload, _PAYLOAD_FIELDS)
        yield from (name for probe in payload.probes.values() for name in fields_beyond(probe, _PROBE_FIELDS))
    yield from fields_beyond(mission.schedule, _SCHEDULE_FIELDS) if mission.schedule else ()
    yield from fields_beyond(module.rollout, _ROLLOUT_FIELDS)
    troubles = {
        "several Modules": others,
        "work with no image (see --image and --default-image)": not module.payloads
        or not all(each.image for each in module.all_payloads),
        "a share of a GPU": module.envelope.requests.get(GPU, 0) % DEVICE_MILLI,
        "an array with gaps, or that does not start at 0": module.indexes & (module.indexes + 1),
        "a port that Orbit chooses": not all(each.number for each in module.ports),
        "rollout.in_place": module.rollout.in_place and not module.rollout.recreates,
        "a service's time limit": module.time_limit_s and not module.is_job,
        "files for a service or a schedule": pod_files.has_files(module) and (mission.schedule or not module.is_job),
    }
    yield from filter(troubles.get, troubles)


def _rollout(module: Module) -> Json:
    rollout, min_ready_s = module.rollout, math.ceil(module.available_after_s)
    surge = "1" if rollout.wants_all_ready and not rollout.surge(1) else rollout.max_surge
    budgets = {"maxSurge": surge, "maxUnavailable": rollout.max_unavailable}
    rolling = {"rollingUpdate": {key: n if n.endswith("%") else int(n) for key, n in budgets.items()}}
    return {
        "strategy": {"type": "Recreate"} if rollout.recreates else rolling,
        "minReadySeconds": min_ready_s,
        "progressDeadlineSeconds": min(math.ceil(rollout.progress_deadline_s) + min_ready_s, 2**31 - 1),
    }


def _job(module: Module) -> Json:
    retries = module.max_restarts or 0 if module.restart == "Never" or module.max_restarts is not None else 2**31 - 1
    tasks = module.indexes.bit_count() or module.completions or module.replicas
    if tasks < 2 and not module.array:
        return {"parallelism": module.replicas, "completions": 1, "backoffLimit": retries}
    # As in a Constellation, each task has an index and its own retries.
    return {
        "parallelism": module.replicas,
        "completions": tasks,
        "completionMode": "Indexed",
        "backoffLimitPerIndex": retries,
    }


def _pod(mission: Mission, module: Module, helpers: pod_files.Helpers) -> Json:
    mounts = list(dict.fromkeys(each for payload in module.all_payloads for each in payload.mounts))
    volumes = {each: f"values-{number}" for number, each in enumerate(mounts)}
    tolerations = (
        _set(key=each.key, operator=each.operator, value=each.value, effect=each.effect) for each in module.tolerations
    )
    sending_s = pod_files.SENDING_S if module.downloads else 0
    return _set(
        containers=[_container(each, volumes, module) for each in module.payloads],
        initContainers=[
            *pod_files.containers(module, helpers),
            *(_container(each, volumes, module) for each in module.init_payloads),
        ],
        volumes=[
            *({"name": name} | _volume(ref) for ref, name in volumes.items()),
            *pod_files.volumes(module, helpers.token),
        ],
        # PID 1 ignores SIGTERM unless it has a handler, and would use up the time for sending the downloads.
        shareProcessNamespace=bool(module.downloads),
        restartPolicy="Never"
        if module.is_job
        else "Always",  # A Job retries in a new pod, and keeps the old one's log.
        activeDeadlineSeconds=math.ceil(module.time_limit_s),
        priorityClassName=mission.priority_class,
        nodeName=module.node_name,
        nodeSelector={key: value for key, value in module.node_selector.items() if key != AGENT_LABEL},
        affinity=_affinity(module),
        tolerations=list(tolerations),
    ) | {"terminationGracePeriodSeconds": math.ceil(module.grace_s + module.stops_after_s + sending_s)}


def _container(payload: Payload, volumes: Mapping[Any, str], module: Module) -> Json:
    numbers = {each.name: each.number for each in module.ports}
    payload = with_ports(payload, module, numbers)
    ports = [
        _set(containerPort=each.number, name=each.name if _PORT_NAME.fullmatch(each.name) else "")
        for each in (*payload.ports, *payload.container_ports)
    ]
    delay_s = math.ceil(module.stops_after_s) if payload.name in (each.name for each in module.payloads) else 0

    def source(ref: ValuesRef, suffix: str, **more: str) -> Json:
        named = _set(name=ref.secret or ref.config_map, optional=ref.optional, **more)
        return {("secret" if ref.secret else "configMap") + suffix: named}

    literal = str if payload.expands else _literal
    variables = [{"name": name, "value": literal(value)} for name, value in payload.env.items()]
    by_key = [{"name": e.name or e.key, "valueFrom": source(e, "KeyRef", key=e.key)} for e in payload.env_from if e.key]
    requests = filled(payload.requests, payload.limits)
    devices = {name: n for name, n in requests.items() if name not in (CPU, MEMORY, STORAGE)}  # These need a limit.
    return _set(
        name=payload.name,
        image=payload.image,
        command=list(map(literal, payload.command)),
        args=list(map(literal, payload.args)),
        workingDir=payload.working_dir or SCRATCH * pod_files.has_scratch(module),
        env=[*by_key, *variables],
        envFrom=[_set(prefix=each.name) | source(each, "Ref") for each in payload.env_from if not each.key],
        volumeMounts=[pod_files.SCRATCH_MOUNT] * pod_files.has_scratch(module)
        + [
            _set(name=volumes[m], mountPath=posixpath.join(SCRATCH, m.path), subPath=m.key, readOnly=True)
            for m in payload.mounts
        ],
        resources=_set(requests=_spelled(requests), limits=_spelled(Resources(devices | payload.limits))),
        restartPolicy="Always" * payload.sidecar,
        ports=ports,
        lifecycle=delay_s and {"preStop": {"sleep": {"seconds": delay_s}}},
        **{f"{kind}Probe": _probe(probe) for kind, probe in payload.probes.items()},
    )


def _volume(ref: ValuesRef) -> Json:
    if ref.secret:
        return {"secret": _set(secretName=ref.secret, optional=ref.optional)}
    return {"configMap": _set(name=ref.config_map, optional=ref.optional)}


def _probe(probe: Probe) -> Json:
    return _set(
        exec=_set(command=list(map(_literal, probe.command))),
        httpGet=probe.path and {"port": probe.port, "path": probe.path},
        tcpSocket=not probe.path and _set(port=probe.port),
        initialDelaySeconds=math.ceil(probe.initial_delay_s),
        periodSeconds=math.ceil(probe.period_s),
        timeoutSeconds=math.ceil(probe.timeout_s),
        failureThreshold=probe.failures,
    )


def _affinity(module: Module) -> Json:
    """The node affinity. A GPU's model may be in any of several labels, so each label gets its own term."""
    models: list[tuple[Requirement, ...]]
    models = [(Requirement(key, Operator.IN, module.gpu_models),) for key in GPU_MODEL_LABELS if module.gpu_models]
    terms = [
        {"matchExpressions": list(map(_expression, (*term.requirements, *model)))}
        for term in module.node_affinity or [AffinityTerm()] * bool(models)
        for model in models or [()]
    ]
    return (
        {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}
        if terms
        else {}
    )


def _expression(each: Requirement) -> Json:
    operator = Operator.IN if each.operator is Operator.EQUAL else each.operator
    return _set(key=each.key, operator=operator, values=list(each.values))


def _spelled(amounts: Resources) -> dict[str, str]:
    return {"nvidia.com/gpu" if name == GPU else name: text for name, text in amounts.spelled().items()}


def _literal(text: str) -> str:
    return _EXPANDED.sub("$$", text)


def _set(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value}
