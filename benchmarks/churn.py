"""How much a server grows while one large Mission is created and deleted, over and over."""

import sys

from benchmarks.figures import Figure, tell
from benchmarks.lab import Lab, peak_mib
from orbit_api import ConstellationClient, Labels, Mission, Module, Payload, Ref

ROUNDS, ENV_BYTES = 3000, 100 * 1024


def main() -> bool:
    with Lab() as lab, ConstellationClient((server := lab.constellation()).address) as client:
        before_mib = peak_mib(server)
        for number in range(ROUNDS):
            payload = Payload(command=("true",), env=Labels(BIG=f"{number:0{ENV_BYTES}}"))
            client.apply([mission := Mission(name="big", modules=(Module(payloads=(payload,)),))])
            client.delete(Ref.to(mission))
        grown_mib = peak_mib(server) - before_mib
    return tell(
        [
            Figure("The server's growth, MiB", grown_mib, most=150),
            Figure("  of all that it was sent", grown_mib * 2**20 / (ROUNDS * ENV_BYTES)),
        ]
    )


if __name__ == "__main__":
    sys.exit(main())
