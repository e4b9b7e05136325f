"""Who runs this program, by the system's word."""

import getpass
import os
import pwd
from contextlib import suppress

from orbit_api.primitives import limits


def login_name() -> str:
    """Empty where the system has no name for this user, as in some containers."""
    try:
        name = getpass.getuser()
    except (KeyError, OSError):
        return ""
    return name if name.isprintable() and len(name) <= limits.NAME_LENGTH else ""


def account_name() -> str:
    """That of this process's uid, whatever its variables say. Without an entry in the list of users, it is they."""
    with suppress(KeyError):
        return pwd.getpwuid(os.getuid()).pw_name
    return login_name()
