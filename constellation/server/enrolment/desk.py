"""Creates tokens, and exchanges them for certificates. Only the leader does this."""

import json
import threading
import time
from dataclasses import asdict, dataclass

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePublicKey

from constellation.journal.ca_store import TOKEN, USE
from constellation.server.enrolment.own_ca import OwnCa
from orbit_api.net.callers import Caller, Role
from orbit_api.net.tls.authority import check_holder, fingerprint
from orbit_api.net.tls.tokens import ID_LENGTH, Token, digest_of
from orbit_api.primitives import limits
from orbit_api.primitives.errors import Denied, InvalidInput, NameTaken, Overloaded, quoted


@dataclass(frozen=True)
class Grant:
    """What a token gives. `uses` is 0 for any number."""

    role: str
    name: str
    user: str
    expires_s: float
    uses: int


class Desk:
    """The methods block, and raise OrbitError."""

    def __init__(self, ca: OwnCa) -> None:
        self.ca = ca
        self.port = 0
        self._store = ca.store
        self._lock = threading.Lock()

    def create(self, grant: Grant) -> Token:
        if grant.name or grant.role != Role.NODE:
            check_holder(Caller(Role(grant.role), grant.name, user=grant.user))
        if len(self.grants()) >= limits.TOKENS:
            raise Overloaded(f"there are {limits.TOKENS:,} tokens, which is the limit; delete some")
        token = Token.new(Role(grant.role), self.port, self.ca.certificate)
        self._store.put(TOKEN + digest_of(token.secret), json.dumps(asdict(grant)).encode())
        return token

    def grants(self) -> dict[str, tuple[Grant, int]]:
        """Maps each token's id to its grant and its use count. Deletes expired tokens."""
        with self._lock:
            names, found = self._store.names(), {}
            for digest in (each.removeprefix(TOKEN) for each in names if each.startswith(TOKEN)):
                uses = [each for each in names if each.startswith(f"{USE}{digest}.")]
                if grant := self._grant(digest):
                    found[digest[:ID_LENGTH]] = grant, len(uses)
                else:
                    for name in (*uses, TOKEN + digest):
                        self._store.delete(name)
            return found

    def delete(self, token_id: str) -> None:
        with self._lock:
            own = [each for each in self._store.names() if each.partition(".")[2][:ID_LENGTH] == token_id]
            if not (own := sorted(each for each in own if each.startswith((TOKEN, USE)))):
                raise InvalidInput(f"there is no token with the id {quoted(token_id)}; `orbit token list` has them")
            for name in own:
                self._store.delete(name)

    def enrol(self, secret: str, node: str, request: str, has_agent: bool) -> tuple[Caller, bytes]:
        """Exchanges a token for a certificate. All bad tokens get the same error. A repeated request counts once."""
        with self._lock:
            grant, key = self._grant(digest := digest_of(secret)), _key_in(request)
            if not grant or bool(node) != (grant.role == Role.NODE) or (node and grant.name not in ("", node)):
                raise _refusal()
            check_holder(holder := Caller(Role(grant.role), node or grant.name, user=grant.user))
            used_for = self._store.get(use := f"{USE}{digest}.{fingerprint(key)}")
            is_spent = used_for != str(holder).encode() if used_for else grant.uses and self._used(digest) >= grant.uses
            if is_spent or not self.ca.may_certify(holder, key):
                raise _refusal()
            keys, has_had_any = self.ca.keys_of(holder)
            if node and (keys - {fingerprint(key)} or (has_agent and not has_had_any)):
                raise NameTaken(
                    f"node {node} is already enrolled; choose another --name or, if that machine is gone for good, "
                    "have an operator revoke its certificate"
                )
            self._store.put(use, str(holder).encode())
            return holder, self.ca.issue(holder, key)

    def _used(self, digest: str) -> int:
        return sum(each.startswith(f"{USE}{digest}.") for each in self._store.names())

    def _grant(self, digest: str) -> Grant | None:
        grant = Grant(**json.loads(stored)) if (stored := self._store.get(TOKEN + digest)) else None
        return grant if grant and grant.expires_s > time.time() else None


def _refusal() -> Denied:
    return Denied("the token is refused; ask an operator for a new one")


def _key_in(request: str) -> EllipticCurvePublicKey:
    try:
        read = x509.load_pem_x509_csr(request.encode())
        if isinstance(key := read.public_key(), EllipticCurvePublicKey) and read.is_signature_valid:
            return key
    except (ValueError, x509.InvalidVersion, UnsupportedAlgorithm):
        pass
    raise _refusal()
