"""The containers that bring a Job's upload into its pods, and take its downloads out, by presigned links."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from orbit_api.client.kubernetes.formats.object_sets import Json
from orbit_api.model.mission import Module
from orbit_api.model.new_work import SCRATCH
from orbit_api.model.reasons import Reason
from orbit_api.primitives.limits import ARCHIVE_BYTES, MIB
from orbit_api.rules.quantity import describe_bytes
from orbit_api.rules.resources import CPU, MEMORY, Resources

DEFAULT_IMAGE = "curlimages/curl:8.11.1"  # Any image will do that has sh, curl, tar and sha256sum.
FETCHER, SENDER = "orbit-fetch", "orbit-send"
FAULTS = {FETCHER: Reason.UPLOAD_ERROR, SENDER: Reason.DOWNLOAD_ERROR}
SCRATCH_MOUNT = {"name": "orbit-scratch", "mountPath": SCRATCH}
SENDING_S = 600  # Added to a pod's grace period, since a sidecar gets no time beyond that.
_LINKS = "/orbit-links"
# Each link is in a curl config file, so that it appears in no command line. The scripts print the cause of a failure.
_START = f"""set -e
cd {SCRATCH}
task=${{JOB_COMPLETION_INDEX:-0}} archive=$(mktemp)
fail() {{ rm -f "$archive"; echo "$*" >&2; exit 1; }}
ask() {{
    [ "$(date +%s)" -lt "$(cat {_LINKS}/expires)" ] ||
        fail 'its links to the bucket have expired; a retry makes new ones'
    link=$1; shift
    code=$(curl -sS --retry 4 --retry-connrefused --connect-timeout 10 -w '%{{http_code}}' -K "{_LINKS}/$link" "$@") ||
        fail 'the pod cannot reach the bucket'
}}
refused() {{ fail "the bucket answered with status $code; its link may have expired"; }}
"""
_FETCH = f"""{_START}
[ $(($(date +%s) + $2)) -lt "$(cat {_LINKS}/expires)" ] || [ "$2" = 0 ] ||
    fail 'its links to the bucket would expire before its time limit; a retry makes new ones'
if [ -n "$1" ]; then
    ask upload -o "$archive"
    [ "$code" = 200 ] || refused
    [ "sha256:$(sha256sum <"$archive" | cut -c1-64)" = "$1" ] || fail 'the upload is damaged'
    tar -xof "$archive"
fi
if [ -e "{_LINKS}/get-$task" ]; then
    ask "get-$task" -o "$archive"
    case $code in 200) tar -xof "$archive" ;; 403 | 404) ;; *) refused ;; esac
fi
rm "$archive"
chmod -R a+rwX .
"""
_SEND = f"""trap is_due=yes TERM
until [ -n "$is_due" ]; do sleep 86400 & wait; done
kill $! 2>/dev/null
{_START}
for path do
    shift
    if [ -e "$path" ] || [ -L "$path" ]; then set -- "$@" "./$path"; fi
done
if [ $# = 0 ]; then head -c 10240 /dev/zero >"$archive"; else tar -cf "$archive" "$@"; fi
[ "$(wc -c <"$archive")" -le {ARCHIVE_BYTES} ] ||
    fail 'the downloads are larger than the limit of {describe_bytes(ARCHIVE_BYTES)}'
ask "put-$task" -T "$archive" -o /dev/null
[ "$code" = 200 ] || refused
rm "$archive"
"""
# A pod has one grace period, and its sidecars are stopped last. This hook ends the job's own part of that period, by
# killing what is left of the other containers. Those share the sender's process namespace, but not its root folder.
END_OF_GRACE = """others() {
    for each in /proc/[0-9]*; do
        [ "$each" = /proc/1 ] || [ "$each/root" -ef / ] || [ ! -d "$each" ] || echo "${each#/proc/}"
    done
}
left=$1
while [ -n "$(others)" ]; do
    [ $((left -= 1)) -ge 0 ] || { kill -KILL $(others); break; }
    sleep 1
done
true
"""
_MOST = Resources({CPU: 1000, MEMORY: 128 * MIB})


def has_files(module: Module) -> bool:
    return bool(module.upload or module.downloads)


def has_scratch(module: Module) -> bool:
    return has_files(module) or any(m.path[:1] != "/" for each in module.all_payloads for m in each.mounts)


def links_name(token: str) -> str:
    return f"orbit-links-{token}"


def volumes(module: Module, token: str) -> list[Json]:
    scratch, links = {"name": SCRATCH_MOUNT["name"], "emptyDir": {}}, {"secretName": links_name(token)}
    return [scratch] * has_scratch(module) + [{"name": "orbit-links", "secret": links}] * has_files(module)


class Helpers(NamedTuple):
    """`token` names the Job's files, `image` runs the containers, and `ranges` has the namespace's LimitRanges."""

    token: str = ""
    image: str = ""
    ranges: Sequence[Json] = ()


def _resources(ranges: Sequence[Json]) -> Json:
    """The helper containers' resources: as little as the namespace allows, so a job fits wherever its requests do."""
    requests, limits = {}, {}
    for name, wanted in _MOST.items():
        bounds = [each for each in ranges if each.get("type") == "Container"]
        least, most = (
            [Resources.parse({name: e[key][name]})[name] for e in bounds if name in e.get(key, ())]
            for key in ("min", "max")
        )
        ratios = [
            Resources.parse({CPU: e["maxLimitRequestRatio"][name]})[CPU] / 1000
            for e in bounds
            if name in e.get("maxLimitRequestRatio", ())
        ]
        limits[name] = max([min([wanted, *most]), *least])
        requests[name] = max([0, *least, *(math.ceil(limits[name] / each) for each in ratios)])
    return {"requests": Resources(requests).spelled(), "limits": Resources(limits).spelled()}


def containers(module: Module, helpers: Helpers) -> list[Json]:
    """The helper init containers. The sender is a sidecar, which Kubernetes stops once the others have ended."""

    def helper(name: str, script: str, *words: str) -> Json:
        return {
            "name": name,
            "image": helpers.image or DEFAULT_IMAGE,
            "command": [each.replace("$", "$$") for each in ("sh", "-c", script, "sh", *words)],
            "volumeMounts": [SCRATCH_MOUNT, {"name": "orbit-links", "mountPath": _LINKS, "readOnly": True}],
            "securityContext": {"runAsUser": 0},  # The job's own user is not known.
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "resources": _resources(helpers.ranges),
        }

    hook = {"preStop": {"exec": {"command": ["sh", "-c", END_OF_GRACE, "sh", str(math.ceil(module.grace_s))]}}}
    sender = helper(SENDER, _SEND, *module.downloads) | {"restartPolicy": "Always", "lifecycle": hook}
    needed_s = math.ceil(module.time_limit_s) if module.downloads else 0
    return [helper(FETCHER, _FETCH, module.upload, str(needed_s))] * has_files(module) + [sender] * bool(
        module.downloads
    )
