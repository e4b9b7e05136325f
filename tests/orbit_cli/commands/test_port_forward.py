import random
import re
import socket
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness.rig import lines_of

ECHO = """
import socket, sys
server = socket.create_server(("127.0.0.1", 0))
print(server.getsockname()[1], file=open(sys.argv[1], "w"), flush=True)
while True:
    with server.accept()[0] as connection:
        while data := connection.recv(65536):
            connection.sendall(data)
"""


@pytest.mark.slow
def test_it_carries_bytes_to_the_jobs_own_socket_and_to_no_other(rig, tmp_path):
    rig.agent()
    rig.orbit("run", "-d", "--name", "notebook", "--", sys.executable, "-c", ECHO, tmp_path / "port")
    (own,), sent = lines_of(tmp_path / "port", 1), random.Random(1).randbytes(2_000_000)
    with socket.create_server(("127.0.0.1", 0)) as stranger:
        forward = rig.start("port-forward", "notebook", f"0:{own}", f":{stranger.getsockname()[1]}")
        to_own, to_stranger = (int(re.search(r"127\.0\.0\.1:(\d+)", forward.stdout.readline())[1]) for _ in range(2))
        with socket.create_connection(("127.0.0.1", to_own), 30) as near, ThreadPoolExecutor() as pool:
            pool.submit(lambda: (near.sendall(sent), near.shutdown(socket.SHUT_WR)))
            assert b"".join(iter(lambda: near.recv(65536), b"")) == sent
        with socket.create_connection(("127.0.0.1", to_stranger), 30) as near:
            assert near.recv(1) == b""
        assert "none of its processes listens" in forward.stderr.readline()
        stranger.setblocking(False)
        with pytest.raises(BlockingIOError):
            stranger.accept()
    rig.orbit("cancel", "notebook")
    forward.wait(30)
