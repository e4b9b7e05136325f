"""Encrypts Secrets as they come in, so that the ledger, its journal and its backups never hold their values."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from constellation.core.queries.provisions import NotProvided
from orbit_api.model.secrets import Contents, Secret
from orbit_api.primitives.errors import InvalidInput

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESSIV

ByTeam = Mapping[str, Mapping[str, Secret]]
_LEAST_KEY_BYTES, _MOST_KEY_BYTES = 32, 4096


class Keyring:
    """The first key encrypts, and every key decrypts what it encrypted. With no keys, Secrets are stored as given.

    AES-SIV is deterministic, so applying the same Secret again is recognized as no change.
    """

    def __init__(self, files: Sequence[Path] = ()) -> None:
        self._ciphers = dict(map(_cipher_in, files))
        self._current = next(iter(self._ciphers), "")

    def seal(self, secret: Secret) -> Secret:
        if secret.sealed_by:
            raise InvalidInput(f"Secret {secret.name} came from a listing, which hides its values", "sealed_by")
        if not self._current:
            return secret
        encrypt = self._ciphers[self._current].encrypt
        # AES-SIV takes no empty value, so each has a byte in front.
        data = {key: encrypt(b"1" + value, _place(secret, key)) for key, value in secret.data.items()}
        return replace(secret, data=Contents(data), sealed_by=self._current)

    def unseal(self, secret: Secret) -> Secret:
        if not secret.sealed_by:
            return secret
        if secret.sealed_by not in self._ciphers:
            raise NotProvided(f"Secret {secret.name} is encrypted, and the Constellation lacks that --secret-key")
        decrypt = self._ciphers[secret.sealed_by].decrypt
        data = {key: decrypt(value, _place(secret, key))[1:] for key, value in secret.data.items()}
        return replace(secret, data=Contents(data), sealed_by="")

    def resealed(self, secrets: ByTeam) -> list[Secret]:
        """Returns the Secrets that are plain or under an earlier key, encrypted with the current key."""
        return [self.seal(self.unseal(each)) for each in _all(secrets) if self.is_stale(each)]

    def is_stale(self, secret: Secret) -> bool:
        return secret.sealed_by != self._current and self._opens(secret)

    def locked(self, secrets: ByTeam) -> list[Secret]:
        return [each for each in _all(secrets) if not self._opens(each)]

    def check_may_store(self, secrets: ByTeam) -> None:
        """Refuses new Secrets if --secret-key was left out by mistake, so that no plain values reach the journal."""
        if not self._current and self.locked(secrets):
            raise InvalidInput("this Constellation's Secrets are encrypted, and it was started without --secret-key")

    def _opens(self, secret: Secret) -> bool:
        return secret.sealed_by in ("", *self._ciphers)


def _cipher_in(file: Path) -> tuple[str, "AESSIV"]:
    """Reads a key file, and returns the key's id and cipher. Surrounding whitespace does not change the key."""
    from cryptography.hazmat.primitives.ciphers.aead import AESSIV

    try:
        with file.open("rb") as opened:
            material = opened.read(_MOST_KEY_BYTES + 1).strip()
    except OSError as error:
        raise InvalidInput((error.strerror or "").lower(), source=str(file)) from None
    if not _LEAST_KEY_BYTES <= len(material) <= _MOST_KEY_BYTES:
        advice = "make one with `openssl rand -base64 32`"
        raise InvalidInput(
            f"a key has {_LEAST_KEY_BYTES} to {_MOST_KEY_BYTES} random bytes; {advice}", source=str(file)
        )
    key = hashlib.sha512(b"orbit secret key " + material).digest()
    return hashlib.sha256(key).hexdigest()[:16], AESSIV(key)


def _place(secret: Secret, key: str) -> list[bytes]:
    """The associated data that binds an encrypted value to its team, Secret and key."""
    return [each.encode() for each in (secret.team, secret.name, key)]


def _all(secrets: ByTeam) -> list[Secret]:
    return [each for by_name in secrets.values() for each in by_name.values()]
