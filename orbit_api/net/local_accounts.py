"""Identifies a loopback caller by asking the kernel which Unix account owns the other end of the connection."""

import grp
import ipaddress
import os
import pwd
import socket
import struct
import sys
import time
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from orbit_api.primitives.errors import Denied, InvalidInput, OrbitError, quoted

Place = tuple[str, int]  # An IP address and a port.

_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST = 4, 20, 1
_OPEN = 1, 4, 5  # Established, and the two states of a socket that has only stopped writing.
_HEAD = struct.Struct("=IHHII")  # nlmsghdr
_ENDS = struct.Struct("!HH16s16s")  # How inet_diag_sockid starts.
_QUESTION = struct.Struct(f"=BBxxI{_ENDS.size}sI8s")  # inet_diag_req_v2
_ANSWER = struct.Struct(f"=xBxx{_ENDS.size}s24xII")  # inet_diag_msg: its state, ends, uid and inode.
_GROUPS_HOLD_S = 5


class Account(NamedTuple):
    """`groups` has the account's groups that the server admits."""

    name: str
    is_operator: bool
    groups: tuple[str, ...]


class LocalAccounts:
    """The server's own account and root are its operators."""

    def __init__(self, groups: Sequence[str]) -> None:
        if sys.platform != "linux":
            raise OrbitError("only Linux tells which account is calling; give --certs, or --insecure to let in all")
        self._groups = {name: _gid_of(name) for name in groups}
        self._kernel = socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG)
        self._accounts = lru_cache(1024)(self._look_up)
        with socket.create_server(("127.0.0.1", 0)) as own, socket.create_connection(own.getsockname()) as caller:
            if self._uid_at(caller.getsockname(), own.getsockname()) is None:
                raise OrbitError(
                    "this kernel does not tell which account is calling (it needs the module tcp_diag); "
                    "give --certs, or --insecure to let in all"
                )

    def of(self, caller: Place, server: Place) -> Account:
        """The caller's account. The kernel is asked on each call, since the next caller may get the same port."""
        if (uid := self._uid_at(caller, server)) is None:
            raise Denied("the caller's connection has closed, so its account is not known")
        return self._accounts(uid, time.monotonic() // _GROUPS_HOLD_S)

    def close(self) -> None:
        self._kernel.close()

    def _uid_at(self, caller: Place, server: Place) -> int | None:
        """The uid of the caller's open socket, or None.

        The answer is checked, because a closed socket shows uid 0, and with no match the kernel returns a listening
        socket.
        """
        source, target = _packed(caller[0]), _packed(server[0])
        family, ends = socket.AF_INET if len(source) == 4 else socket.AF_INET6, (caller[1], server[1], source, target)
        question = _QUESTION.pack(family, socket.IPPROTO_TCP, 2**32 - 1, _ENDS.pack(*ends), 0, b"\xff" * 8)
        self._kernel.send(_HEAD.pack(_HEAD.size + len(question), _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST, 0, 0) + question)
        answer = self._kernel.recv(4096)
        if _HEAD.unpack_from(answer)[1] != _SOCK_DIAG_BY_FAMILY:
            return None
        state, found, uid, inode = _ANSWER.unpack_from(answer, _HEAD.size)
        return int(uid) if state in _OPEN and inode and _ENDS.unpack(found)[:2] == ends[:2] else None

    def _look_up(self, uid: int, _period: float) -> Account:
        is_operator = uid in (0, os.geteuid())
        try:
            entry = pwd.getpwuid(uid)
        except KeyError:
            return Account(f"uid {uid}", is_operator, ())
        own = os.getgrouplist(entry.pw_name, entry.pw_gid) if self._groups else ()
        return Account(entry.pw_name, is_operator, tuple(name for name, gid in self._groups.items() if gid in own))


def own_account() -> str:
    """An id that is shared by all processes of one account on one machine, and by no other process."""
    return f"{os.geteuid()}@{Path('/proc/sys/kernel/random/boot_id').read_text().strip()}"


@lru_cache(64)
def _packed(host: str) -> bytes:
    address = ipaddress.ip_address(host)
    return (getattr(address, "ipv4_mapped", None) or address).packed


def _gid_of(group: str) -> int:
    try:
        return grp.getgrnam(group).gr_gid
    except KeyError:
        raise InvalidInput(f"there is no group {quoted(group)} on this machine", "--allow-group") from None
