"""HOST:PORT addresses."""

import ipaddress
import re
from functools import lru_cache

from orbit_api.primitives.errors import InvalidInput, quoted

DEFAULT_FLEET = "127.0.0.1:7400"
DEFAULT_CONSTELLATION = "127.0.0.1:7401"
THIS_JOB = "this-job:0"  # Inside an allocation, the job's own Constellation, reached with the job's credentials.

_ADDRESS = re.compile(r"(?:(?P<host>\[[0-9A-Fa-f:.]{2,45}\]|[\w.-]{0,253}):)?(?P<port>[0-9]{1,5})", re.ASCII)


@lru_cache(maxsize=1024)
def parse_address(text: str) -> str:
    """Returns HOST:PORT, with loopback for a host that is left out."""
    match = _ADDRESS.fullmatch(text)
    if not match or int(match["port"]) > 65535:
        raise InvalidInput(f"{quoted(text)} is not an address; write HOST:PORT, such as {DEFAULT_FLEET}")
    return f"{match['host'] or '127.0.0.1'}:{int(match['port'])}"


def check_address(text: str, *place: str | int) -> None:
    try:
        parse_address(text)
    except InvalidInput as error:
        raise error.within(*place) from None


def host_of(address: str) -> str:
    return address.rpartition(":")[0]


def is_loopback(address: str) -> bool:
    host = host_of(address).strip("[]")
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def is_host(text: str) -> bool:
    """Whether it is a host's name or IP address, with no port."""
    return bool(re.fullmatch(r"[\w.-]{1,253}|[0-9a-fA-F]{0,4}:[0-9a-fA-F]{0,4}:[0-9a-fA-F:.]{0,40}", text, re.ASCII))
