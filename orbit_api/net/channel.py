"""Client channels that notice a frozen server and come back quickly after an outage."""

import threading

import grpc

from orbit_api.net.job_access import JobAccess, socket_target
from orbit_api.net.tls.certs import Certs
from orbit_api.primitives.address import DEFAULT_CONSTELLATION, THIS_JOB, is_loopback, parse_address

_CLOSE_PATIENCE_S = 1.0
_OPTIONS = (
    # By default a channel waits up to two minutes between attempts, and shares that wait with every
    # other channel to the same address.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    # Streams have no deadline, and without pings a channel to a frozen server stays READY.
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.ping_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.service_config_disable_resolution", 1),
)


def open_channel(address: str, certs: Certs | None = None) -> grpc.Channel:
    if address == THIS_JOB:
        return grpc.insecure_channel(socket_target(JobAccess.own().folder), _options(DEFAULT_CONSTELLATION))
    if certs:
        return grpc.secure_channel(_target(address), grpc.ssl_channel_credentials(*certs.current()), _options(address))
    return grpc.insecure_channel(_target(address), _options(address))


def close_channel(channel: grpc.Channel) -> None:
    """Closes a channel, waiting only briefly. gRPC would wait for ever for a call that Ctrl-C cut short as it began."""
    if threading.main_thread().is_alive():
        (closing := threading.Thread(target=channel.close, daemon=True)).start()
        closing.join(_CLOSE_PATIENCE_S)
    else:  # The interpreter is exiting, and starts no more threads.
        channel.close()


def open_async_channel(address: str, certs: Certs | None = None) -> grpc.aio.Channel:
    if certs:
        return grpc.aio.secure_channel(
            _target(address), grpc.ssl_channel_credentials(*certs.current()), _options(address)
        )
    return grpc.aio.insecure_channel(_target(address), _options(address))


def _options(address: str) -> tuple[tuple[str, int], ...]:
    """Channel options. Turns the proxy off for loopback, since gRPC would use the environment's proxy even there."""
    return (*_OPTIONS, ("grpc.enable_http_proxy", int(not is_loopback(parse_address(address)))))


def _target(address: str) -> str:
    # The scheme keeps an address such as unix:80 from being read as one of gRPC's own.
    return f"dns:///{parse_address(address)}"
