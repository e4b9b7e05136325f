"""The rules that LimitRanges and quotas impose on a Module. Admission and the plane's hints both use them."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from orbit_api.model.mission import Module
from orbit_api.model.payload import Payload
from orbit_api.model.policy import Bounds, LimitRange, Ratios
from orbit_api.model.proposals import Cause, refused
from orbit_api.primitives.errors import InvalidInput
from orbit_api.primitives.memory import bounded_cache
from orbit_api.rules.envelope import filled
from orbit_api.rules.quantity import describe_duration
from orbit_api.rules.quota import REQUESTS
from orbit_api.rules.resources import CPU, LIMITS, MEMORY, Resources

_MUST_BE_STATED = [(prefix, name) for prefix in (REQUESTS, LIMITS) for name in (CPU, MEMORY)]


@bounded_cache(1024)
def within_ranges(module: Module, ranges: tuple[LimitRange, ...]) -> Module:
    """The Module with defaults filled in. Raises Refused if it is then out of bounds."""
    if module.is_job and any(each.has_time_limits for each in ranges):
        module = _within_time_limits(module, ranges)
    if all(each.has_only_time_limits for each in ranges):
        return module
    if not module.payloads:
        # Treat the Module's own requests as one Payload, so that the bounds on Payloads still apply.
        only = Payload(requests=module.requests, limits=module.limits)
        module = replace(module, requests=Resources(), limits=Resources(), payloads=(only,))
    try:
        if any(CPU in _with_defaults(Payload(), each).requests for each in ranges):
            module = without_default_cpu(module)
        for limit_range in ranges:
            module = replace(
                module,
                payloads=tuple(_with_defaults(each, limit_range) for each in module.payloads),
                init_payloads=tuple(_with_defaults(each, limit_range) for each in module.init_payloads),
            )
    except InvalidInput as error:
        raise refused(Cause.LIMIT_RANGE, f"with the team's LimitRange defaults, {error}") from None

    for limit_range in ranges:
        parts = [(f"Payload {p.name}", p.requests, p.limits, limit_range.payload) for p in module.all_payloads]
        parts.append(("each capsule", module.envelope.requests, module.envelope.limits, limit_range.capsule))
        for what, requests, limits, bounds in parts:
            if breaches := "; ".join(_breaches(requests, limits, bounds)):
                raise refused(Cause.LIMIT_RANGE, f"{what} breaks LimitRange {limit_range.name}: {breaches}")
    return module


def without_default_cpu(module: Module) -> Module:
    """Removes Orbit's default CPU request from each Payload, so that a LimitRange's default can apply."""
    return replace(module, payloads=tuple(map(_without_default_cpu, module.payloads)))


def check_stated(module: Module, team: str, hard: Collection[str]) -> None:
    """Raises Refused if a quota limits CPU or memory and the Module does not specify that amount, as Kubernetes does.

    `hard` contains the quota's keys.
    """
    for prefix, name in _MUST_BE_STATED:
        if prefix + name not in hard or _states(module, prefix, name):
            continue
        if not module.payloads or not all(_states(payload, prefix, name) for payload in module.all_payloads):
            raise refused(
                Cause.OVER_QUOTA,
                f"team {team} has a quota on {prefix}{name}, so every Payload of Module {module.name} must "
                f"specify {prefix}{name}, or a LimitRange must give a default",
            )


def _states(part: Module | Payload, prefix: str, name: str) -> bool:
    return name in part.limits or (prefix == REQUESTS and name in part.requests)


def _within_time_limits(job: Module, ranges: tuple[LimitRange, ...]) -> Module:
    defaults = [each.default_time_limit_s or each.max_time_limit_s for each in ranges if each.has_time_limits]
    limit_s = job.time_limit_s or min(defaults)
    for each in ranges:
        if 0 < each.max_time_limit_s < limit_s:
            asked, longest = describe_duration(limit_s), describe_duration(each.max_time_limit_s)
            raise refused(
                Cause.LIMIT_RANGE,
                f"each job breaks LimitRange {each.name}: its time limit, {asked}, is above the maximum, {longest}",
            )
    return replace(job, time_limit_s=limit_s)


def _without_default_cpu(payload: Payload) -> Payload:
    if not payload.default_cpu:
        return payload
    requests = Resources({name: amount for name, amount in payload.requests.items() if name != CPU})
    return replace(payload, requests=requests, default_cpu=False)


def _with_defaults(payload: Payload, limit_range: LimitRange) -> Payload:
    # As in Kubernetes: a missing default limit is the maximum, and a missing default request is the default limit, or
    # else the minimum. A Payload's own limit takes precedence over all of these as its missing request.
    default_limits = limit_range.payload.max | limit_range.default_limits
    default_requests = limit_range.payload.min | default_limits | limit_range.default_requests
    return replace(
        payload,
        requests=Resources(default_requests | filled(payload.requests, payload.limits)),
        limits=Resources(default_limits | payload.limits),
    )


def _breaches(requests: Resources, limits: Resources, bounds: Bounds) -> Iterator[str]:
    describe = Resources.describe
    for name, least in bounds.min.items():
        if requests.get(name, 0) < least:
            asked = describe(name, requests.get(name, 0))
            yield f"its {name} request, {asked}, is below the minimum, {describe(name, least)}"
    for name, most in bounds.max.items():
        if name not in limits:
            yield f"it has no {name} limit, and the maximum is {describe(name, most)}"
        elif (highest := max(limits[name], requests.get(name, 0))) > most:
            yield f"its {name} limit, {describe(name, highest)}, is above the maximum, {describe(name, most)}"
    for name, ratio_milli in bounds.max_ratio.items():
        request, limit, ratio = requests.get(name), limits.get(name), Ratios.describe(name, ratio_milli)
        if not request or not limit:
            yield f"it needs a {name} request and limit, at most {ratio} times apart"
        elif limit * 1000 > request * ratio_milli:
            yield (
                f"its {name} limit, {describe(name, limit)}, is more than {ratio} times "
                f"its request, {describe(name, request)}"
            )
