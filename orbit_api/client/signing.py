"""Lets a user recognise their own work, in a cluster where others can edit its annotations."""

import hmac
import os
import secrets
import tempfile
from contextlib import suppress

from platformdirs import user_config_path


def signature_of(text: str) -> str:
    """An HMAC with a key that is created on first use, beside the user's profiles. Empty if no key can be stored."""
    path = user_config_path("orbit") / "signing.key"
    try:
        if not path.exists():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=path.parent, buffering=0) as draft, suppress(FileExistsError):
                draft.write(secrets.token_bytes(32))
                os.fsync(draft.fileno())
                os.link(draft.name, path)
        return hmac.new(path.read_bytes(), text.encode(), "sha256").hexdigest()
    except OSError:
        return ""
