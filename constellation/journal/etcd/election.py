"""Leader election: the process that created the key PREFIX/leader leads while its lease lasts. etcd decides."""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from constellation.journal.errors import Deposed, JournalError, JournalSilent
from constellation.journal.etcd.client import Etcd, get, key_value_of, put
from orbit_api.primitives import limits
from orbit_api.primitives.address import parse_address
from orbit_api.primitives.errors import InvalidInput

LEASE_S = 4
_RETRY_S = 0.1


class Election:
    """`epoch` is the revision at which this process created the leader key, or 0 while it does not lead.

    `others` holds the addresses of the Constellation's other live processes, and `absent` those of processes that are
    down.
    """

    def __init__(self, etcd: Etcd, prefix: str, address: str) -> None:
        self._etcd = etcd
        self._key = f"{prefix}/leader"
        self._members = f"{prefix}/members/"
        self._known = f"{prefix}/addresses/"  # Unlike the members' keys, these outlast their processes.
        self._address = address
        self._lease = self._revision = 0
        self._has_read_known = False
        self.epoch = 0
        self.leader = ""
        self.others: tuple[str, ...] = ()
        self.absent: tuple[str, ...] = ()

    def campaign(self) -> bool:
        lease = self._lease or self._join()
        claim = put(self._key, self._address.encode(), lease)
        try:
            reply = self._etcd.transact(self._key, 0, [claim, get(self._key)], [get(self._key)])
        except JournalSilent:
            self.leader = ""
            raise
        holder = key_value_of(reply["responses"][-1]["response_range"]["kvs"][0])
        self.epoch = holder.created if holder.lease == lease else 0
        address = holder.value.decode(errors="replace")
        # The key may be left over from this process before a crash.
        self.leader = "" if address == self._address else address
        return bool(self.epoch)

    def keep_alive(self) -> None:
        """Renews the lease and refreshes the lists of other processes. Call it several times per lease period."""
        if lease := self._lease:
            reply = self._etcd.call("lease/keepalive", ID=lease)
            if "result" in reply and not int(reply["result"].get("TTL", 0)) and lease == self._lease:
                self._lease = 0
        others, before = self._addresses_under(self._members), self.others
        self.others = tuple(others[: limits.PROCESSES])
        if self.others != before or not self._has_read_known:
            absent = [each for each in self._addresses_under(self._known) if each not in others]
            self.absent, self._has_read_known = tuple(absent[-limits.PROCESSES :]), True

    def as_leader(self, operations: Sequence[Any]) -> int:
        """Runs the operations in a transaction that checks that this process leads. Returns etcd's revision."""
        deadline_s, last = time.monotonic() + LEASE_S, self._revision  # Another thread's reply may overtake this one.
        while self.epoch:
            try:
                # With a read in it, even an empty transaction goes through etcd's quorum.
                reply = self._etcd.transact(self._key, self.epoch, [get(self._key), *operations])
            except JournalSilent as error:
                if time.monotonic() > deadline_s:
                    raise Deposed(str(error)) from None
                time.sleep(_RETRY_S)
                continue
            if reply.get("succeeded"):
                # etcd was restored from a snapshot that included this leader key and lease.
                if (revision := int(reply["header"]["revision"])) < last:
                    raise JournalError("etcd has gone back in time; restart this process")
                self._revision = max(self._revision, revision)
                return revision
            break
        raise Deposed("its lease ran out")

    def resign(self) -> None:
        """Gives up the lease. The next campaign gets a new epoch, so a write that is in doubt can never land in it."""
        lease, self._lease, self.epoch = self._lease, 0, 0
        with suppress(JournalSilent):
            if lease:
                self._etcd.call("lease/revoke", ID=lease)

    def _addresses_under(self, prefix: str) -> list[str]:
        """The addresses under a prefix, oldest first, except this process's own."""
        addresses = []
        for each in sorted(self._etcd.items(prefix, prefix + "\x7f"), key=lambda item: item.created):
            with suppress(InvalidInput):
                addresses.append(parse_address(each.key.removeprefix(prefix)))
        return [each for each in addresses if each != self._address]

    def _join(self) -> int:
        lease = int(self._etcd.call("lease/grant", TTL=LEASE_S)["ID"])
        if self._address:
            self._etcd.call("kv/put", **put(self._members + self._address, b"", lease)["request_put"])
            self._etcd.call("kv/put", **put(self._known + self._address, b"")["request_put"])
        self._lease = lease
        return lease
