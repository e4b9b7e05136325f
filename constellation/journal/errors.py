"""What goes wrong with a journal."""

from orbit_api.primitives.errors import OrbitError


class JournalError(OrbitError):
    """The journal cannot be read or written, so the Constellation must not serve."""


class JournalSilent(OrbitError):
    """No member of etcd gave an answer. A write may or may not have been made."""


class Deposed(OrbitError):
    """This process no longer leads, or cannot be sure that it does. Its last write may or may not have been made."""
