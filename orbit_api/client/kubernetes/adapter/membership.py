"""Works out which set a file is, and which objects have left the file.

Only the workloads identify a file, since files have no stable names. In case of doubt, as after a file was split or a
workload moved, the file starts a new set with no leftovers, so that pruning never deletes another file's objects.
"""

import secrets
from collections.abc import Collection, Sequence
from typing import NamedTuple

from orbit_api.client.connections.any_cluster import work_id
from orbit_api.client.kubernetes.adapter import sets
from orbit_api.client.kubernetes.adapter.api import Api
from orbit_api.client.kubernetes.adapter.ownership import other_owner
from orbit_api.client.kubernetes.formats.object_sets import Json, is_generated, is_workload, lasting_key_of


class Membership(NamedTuple):
    """`ids[0]` is the file's set, and the other sets are merged into it. `unread` are places the user may not list."""

    ids: list[str]
    leftovers: list[sets.Found]
    unread: list[sets.Place]


def membership_of(api: Api, workloads: Sequence[Json], present: Sequence[Json]) -> Membership:
    """`workloads` are the file's workloads, and `present` are the file's objects that exist in the cluster."""
    named, there = [each for each in workloads if not is_generated(each)], set(map(sets.name_of, present))
    if not named:
        return Membership([work_id(lasting_key_of(workloads[0]))], [], [])
    before = list(filter(is_workload, present))
    for each in (each for each in named if sets.name_of(each) not in there):  # The workload may have had another kind.
        before += sets.workloads_in(api, *lasting_key_of(each))
    by_set: dict[str, list[Json]] = {}
    for each in (each for each in before if sets.set_id_of(each) and not other_owner(each)):
        by_set.setdefault(sets.set_id_of(each), []).append(each)
    own, uids = Membership([], [], []), set(map(sets.uid_of, present))
    found: dict[str, sets.Found] = {}
    for set_id, known in by_set.items():
        members, unread = sets.members(api, set_id, known)
        absent = others_in(set_id, members, set(map(sets.uid_of, known)))
        is_split_off = any(set(map(sets.uid_of, known)) <= sets.left_behind_by(each) for each in absent)
        if not is_split_off and not (absent and len(by_set) > 1):
            own.ids.append(set_id)
            own.unread.extend(unread)
            found |= {sets.uid_of(each.live): each for each in members if each.resource.kind not in sets.FOUNDATIONS}
    left = (each for uid, each in found.items() if uid not in uids and not is_generated(each.live))
    return Membership(own.ids or [secrets.token_hex(8)], [e for e in left if not other_owner(e.live)], own.unread)


def others_in(set_id: str, members: Sequence[sets.Found], uids: Collection[str]) -> list[Json]:
    """The set's workloads, except those with these uids."""
    workloads = (each.live for each in members if sets.set_id_of(each.live) == set_id and not is_generated(each.live))
    return [each for each in workloads if sets.uid_of(each) not in uids]
