"""Keeps an answer that lacks a cluster from passing for the whole fleet's."""

from collections.abc import Sized

from orbit_api.client.submit.discovery import Discovery
from orbit_api.primitives.errors import OrbitError


def check_listing(discovery: Discovery, items: Sized) -> None:
    """Fails an empty listing that lacks a cluster, because a script would read exit code 0 as "there is none"."""
    if not len(items) and discovery.silent:
        raise OrbitError(f"nothing was found, but the answer leaves out {', '.join(map(str, discovery.silent))}")


def check_totals(discovery: Discovery) -> None:
    if discovery.left_out:
        raise OrbitError(f"these totals leave out {', '.join(map(str, discovery.left_out))}")
