"""The containers that bring a Job's upload into its pods, and take its downloads out, by presigned links."""

from orbit_api.client.kubernetes.formats.object_sets import Json
from orbit_api.model.mission import Module
from orbit_api.model.reasons import Reason

SCRATCH = "/scratch"
DEFAULT_IMAGE = "curlimages/curl:8.11.1"  # Any image will do that has sh, curl, tar and sha256sum.
FETCHER, SENDER = "orbit-fetch", "orbit-send"
FAULTS = {FETCHER: Reason.UPLOAD_ERROR, SENDER: Reason.DOWNLOAD_ERROR}
SCRATCH_MOUNT = {"name": "orbit-scratch", "mountPath": SCRATCH}
SENDING_S = 600  # Added to a pod's grace period, which is all the time that a sidecar has.
_LINKS = "/orbit-links"
# Each link is a file of settings for curl, so that it is in no command line. What is printed explains a failure.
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
_SEND = f"""trap : TERM
sleep 2147483647 & wait
kill $! 2>/dev/null
{_START}
for path do
    shift
    if [ -e "$path" ] || [ -L "$path" ]; then set -- "$@" "./$path"; fi
done
if [ $# = 0 ]; then head -c 10240 /dev/zero >"$archive"; else tar -cf "$archive" "$@"; fi
ask "put-$task" -T "$archive" -o /dev/null
[ "$code" = 200 ] || refused
rm "$archive"
"""


def has_files(module: Module) -> bool:
    return bool(module.upload or module.downloads)


def has_scratch(module: Module) -> bool:
    return has_files(module) or any(m.path[:1] != "/" for each in module.all_payloads for m in each.mounts)


def links_name(token: str) -> str:
    return f"orbit-links-{token}"


def volumes(module: Module, token: str) -> list[Json]:
    scratch, links = {"name": SCRATCH_MOUNT["name"], "emptyDir": {}}, {"secretName": links_name(token)}
    return [scratch] * has_scratch(module) + [{"name": "orbit-links", "secret": links}] * has_files(module)


def containers(module: Module, image: str) -> list[Json]:
    """Init containers. The sender is a sidecar, which Kubernetes stops once the others have ended in any way."""

    def helper(name: str, script: str, *words: str) -> Json:
        return {
            "name": name,
            "image": image or DEFAULT_IMAGE,
            "command": [each.replace("$", "$$") for each in ("sh", "-c", script, "sh", *words)],
            "volumeMounts": [SCRATCH_MOUNT, {"name": "orbit-links", "mountPath": _LINKS, "readOnly": True}],
            "securityContext": {"runAsUser": 0},  # The job's own user is not known.
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "resources": {"requests": {"cpu": "0", "memory": "0"}, "limits": {"cpu": "1", "memory": "128Mi"}},
        }

    sender = helper(SENDER, _SEND, *module.downloads) | {"restartPolicy": "Always"}
    return [helper(FETCHER, _FETCH, module.upload)] * has_files(module) + [sender] * bool(module.downloads)
