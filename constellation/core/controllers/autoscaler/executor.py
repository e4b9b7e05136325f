"""Writes an Autoscaler's decision through the ledger, like anyone else's change."""

from constellation.core.changes.missions import Scale
from constellation.core.controllers.autoscaler.pacing import Step
from constellation.core.ledger.ledger import Ledger
from constellation.core.ledger.records import StoredMission
from orbit_api.model.proposals import Cause
from orbit_api.primitives.errors import InvalidInput
from orbit_api.rules.quota import charge


def execute(ledger: Ledger, seen: StoredMission, module: str, replicas: int) -> Step:
    """Scales the Module if the Mission is still as `seen`. If quota is short, scales as far as the quota allows."""
    current, envelope = seen.module(module).replicas, seen.module(module).envelope
    try:
        refusal = ledger.propose(Scale(seen.key, module, replicas, seen.version)).refusal
    except InvalidInput as error:
        return Step(current, f"the size of its Mission ({error})")
    if refusal is None:
        return Step(replicas)
    if refusal.cause is not Cause.OVER_QUOTA:
        return Step(current, f"the ledger ({refusal.message})")
    each = charge(envelope.requests, envelope.limits)
    more = min((left // each[key] for key, left in refusal.remaining.items() if each.get(key)), default=0)
    went = (
        0 < more < replicas - current
        and not ledger.propose(Scale(seen.key, module, current + more, seen.version)).refusal
    )
    return Step(current + more if went else current, f"quota ({refusal.message})")
