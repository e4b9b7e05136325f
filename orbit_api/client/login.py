"""The name of the user who runs this program, according to the operating system."""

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
    """The account name of this process's uid, whatever the environment says. Falls back to `login_name`."""
    with suppress(KeyError):
        return pwd.getpwuid(os.getuid()).pw_name
    return login_name()
