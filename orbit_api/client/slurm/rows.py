"""Reads the tables that squeue and sacct print, and the amounts in them."""

import re
import secrets
from collections.abc import Iterator, Sequence

from orbit_api.rules.resources import CPU, DEVICE_MILLI, GPU, MEMORY, Resources

# Slurm quotes nothing, and a job's name, comment or folder may contain bars and newlines. So cells are separated by a
# random mark that no job can know.
MARK = f"<{secrets.token_hex(6)}>"
_BYTES = {"K": 2**10, "M": 2**20, "G": 2**30, "T": 2**40, "P": 2**50}
_OUT_OF_MEMORY, _KILLED = 125, 137  # Slurm reports _OUT_OF_MEMORY in place of a signal number.


def squeue(fields: Sequence[str], flags: str) -> str:
    return f"squeue --all --noheader {flags} --Format='{','.join(f'{each}:{MARK}' for each in fields)}'"


def sacct(fields: Sequence[str], flags: str) -> str:
    form = f"--noheader --noconvert --parsable --delimiter='{MARK}' --format={','.join(fields)}"
    return f"TZ=UTC sacct --allocations {form} {flags}"


def rows_in(text: str, fields: Sequence[str]) -> Iterator[dict[str, str]]:
    cells = text.split(MARK)
    for start in range(0, len(cells) - len(fields), len(fields)):
        first, *rest = cells[start : start + len(fields)]
        yield dict(zip(fields, (first.removeprefix("\n"), *rest), strict=True))


def whole(text: str) -> int:
    """Parses a count, which Slurm may write with a suffix, as 2K for 2048. Text that is not a number gives 0."""
    found = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?)([KM]?)", text)
    return round(float(found[1]) * _BYTES.get(found[2], 1)) if found else 0


def tres_in(text: str) -> tuple[Resources, int]:
    """A job's amounts and its count of nodes, from a list such as cpu=4,mem=2G,node=1,gres/gpu=1."""
    amounts = dict(re.findall(r"([\w/:.-]+)=([0-9.]+[KMGTP]?)", text))
    memory, typed = amounts.get("mem", "0"), (n for name, n in amounts.items() if name.startswith("gres/gpu:"))
    requests = {
        CPU: whole(amounts.get("cpu", "1")) * 1000,
        MEMORY: int(float(memory.rstrip("KMGTP")) * _BYTES.get(memory[-1], _BYTES["M"])),
        GPU: (whole(amounts.get("gres/gpu", "")) or sum(map(whole, typed))) * DEVICE_MILLI,
    }
    return Resources.total([requests]), whole(amounts.get("node", "1"))


def gpus_in(gres: str) -> int:
    """The number of GPUs in text such as gres:gpu:a100:2, or gres/gpu=2 in later releases."""
    found = re.findall(r"(?:^|[,:/])gpu(?::(?![0-9]+(?:,|$))[^:,=]+)?(?:[:=]([0-9]+))?(?=,|$)", gres)
    return sum(int(count or 1) for count in found)


def exit_code_in(text: str) -> int:
    """The exit code as a shell reports it.

    Slurm prints CODE:SIGNAL, but squeue before 23.02 prints a wait(2) status.
    """
    first, is_pair, second = text.partition(":")
    code, signal = (whole(first), whole(second)) if is_pair else (whole(text) >> 8, whole(text) % 128)
    return _KILLED if signal == _OUT_OF_MEMORY else 128 + signal % 128 if signal else code
