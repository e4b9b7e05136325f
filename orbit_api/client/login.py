"""Who runs this program, by the system's word."""

import getpass

from orbit_api.primitives import limits


def login_name() -> str:
    """Empty where the system has no name for this user, as in some containers."""
    try:
        name = getpass.getuser()
    except (KeyError, OSError):
        return ""
    return name if name.isprintable() and len(name) <= limits.NAME_LENGTH else ""
