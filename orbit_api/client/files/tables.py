"""The nodes table and the workload table."""

import math
import re
from collections.abc import Iterator
from enum import StrEnum
from pathlib import PurePath

from orbit_api.client.files.bundle import Bundle
from orbit_api.client.files.grid import Grid, Row
from orbit_api.model.keys import DEFAULT_TEAM
from orbit_api.model.mission import Mission, Module
from orbit_api.model.node import Node
from orbit_api.primitives import limits
from orbit_api.primitives.errors import InvalidInput
from orbit_api.primitives.memory import BoundedDict, footprint
from orbit_api.rules.resources import CPU, DEVICE_MILLI, GPU, MEMORY, PODS, Resources, Unit

_NODE_COLUMNS = {"sn", "gpu", "pods"}
_WORKLOAD_COLUMNS = {
    *("num_gpu", "gpu_milli", "gpu_spec"),
    *("cpu_limit_milli", "memory_limit_mib", "cpu_usage_milli", "memory_usage_mib"),
}
COLUMNS = sorted({"name", "cpu_milli", "memory_mib", "model", "team", *_NODE_COLUMNS, *_WORKLOAD_COLUMNS})
TIMED_COLUMNS = ("submit_s", "run_s", "time_limit_s", "user", "replicas")
_SHAPE_COLUMNS = ("cpu_milli", "memory_mib", "cpu_limit_milli", "memory_limit_mib", "num_gpu", "gpu_milli", "gpu_spec")
_OF_MEMORY, _OF_THE_REST = (limits.MIB, Unit.BYTES.value), (1, Unit.MILLI.value)  # A cell's scale, and its limit.
_known_modules = BoundedDict[object, tuple[Module]]()
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum):?", re.IGNORECASE)


class Table(StrEnum):
    NODES = "nodes"
    WORKLOAD = "workload"


def read_table(grid: Grid, expected: Table | None, bundle: Bundle) -> None:
    table = _which(grid, expected, bundle)
    name_column = "sn" if table is Table.NODES and "name" not in grid.columns and "sn" in grid.columns else "name"
    for column in (name_column, "cpu_milli", "memory_mib"):
        if column not in grid.columns:
            raise InvalidInput(f"a {table} table needs a column {column}", source=grid.source)
    if table is Table.WORKLOAD and (timed := [column for column in TIMED_COLUMNS if column in grid.columns]):
        bundle.warn(f"only `orbit simulate --timed` reads {', '.join(timed)}", grid.source)
    of_nodes, has_usage = table is Table.NODES, any("usage" in each for each in grid.columns)
    for row in without_totals(grid.rows(), name_column, bundle):
        try:
            if of_nodes:
                bundle.add(_node(row, name_column), row.source)
            else:
                bundle.add(mission := mission_in(row), row.source)
                if has_usage:
                    _add_usage(row, mission, bundle)
        except InvalidInput as error:
            raise InvalidInput(error.cause, *error.place, source=error.source or row.source) from None


def _which(grid: Grid, expected: Table | None, bundle: Bundle) -> Table:
    of_nodes, of_workload = (_NODE_COLUMNS.intersection(grid.columns), _WORKLOAD_COLUMNS.intersection(grid.columns))
    if expected is Table.NODES and of_workload and not of_nodes:
        raise InvalidInput(f"is a workload table, by its column {min(of_workload)}, not nodes", source=grid.source)
    if expected is None and not of_workload and of_nodes:
        return Table.NODES
    if expected is None and not of_workload and "team" not in grid.columns:
        expected = Table.NODES if "node" in PurePath(grid.file).stem.lower() else Table.WORKLOAD
        advice = "add a pods column for nodes, or a team column for a workload"
        bundle.warn(f"the columns fit nodes or a workload, and were read as {expected}; {advice}", grid.file)
    if expected is not Table.NODES and "gpu" in of_nodes and not {"num_gpu", "gpu_milli"} & of_workload:
        bundle.warn("the column gpu is passed over; a workload asks for GPUs with num_gpu", grid.file)
    return expected or Table.WORKLOAD


def without_totals(rows: Iterator[Row], name_column: str, bundle: Bundle) -> Iterator[Row]:
    """Skips a spreadsheet's row of totals, which would otherwise be one more node, as large as all the rest."""
    cpu_milli = count = 0
    for row in rows:
        if count > 1 and _TOTAL.fullmatch(row.text(name_column)) and row.number("cpu_milli") in (None, cpu_milli):
            bundle.warn("a row of totals was passed over", row.source)
            continue
        cpu_milli, count = cpu_milli + _required(row, "cpu_milli"), count + 1
        yield row


def _node(row: Row, name_column: str) -> Node:
    capacity = {CPU: _required(row, "cpu_milli"), MEMORY: _required(row, "memory_mib")}
    if devices := amount_in(row, "gpu"):
        capacity[GPU] = devices * DEVICE_MILLI
    if (pods := amount_in(row, "pods")) is not None:
        capacity[PODS] = pods
    return Node(name=row.text(name_column), capacity=Resources(capacity), gpu_model=row.text("model"))


def mission_in(row: Row) -> Mission:
    cells = row.separator, *map(row.cells.get, _SHAPE_COLUMNS)
    if (modules := _known_modules.get(cells)) is None:  # A table's thousands of rows have few shapes.
        _known_modules.put(cells, modules := _modules_in(row), modules[0].footprint + footprint(cells))
    return Mission(name=row.text("name"), team=row.text("team") or DEFAULT_TEAM, modules=modules)


def _modules_in(row: Row) -> tuple[Module]:
    devices, share = amount_in(row, "num_gpu"), amount_in(row, "gpu_milli")
    if devices and share is not None and not 0 < share <= DEVICE_MILLI:
        raise row.error("gpu_milli", f"must be from 1 to 1000, as it is the share of each device, not {share}")
    if devices is None and share and share > DEVICE_MILLI:
        raise row.error("gpu_milli", "is the share of one device, 1000 at most; give num_gpu for more")
    requests = _required(row, "cpu_milli"), _required(row, "memory_mib")
    caps = amount_in(row, "cpu_limit_milli") or 0, amount_in(row, "memory_limit_mib") or 0
    gpus = int(bool(share)) if devices is None else devices, share or DEVICE_MILLI, row.text("gpu_spec")
    return _modules(requests, caps, *gpus)


def _add_usage(row: Row, mission: Mission, bundle: Bundle) -> None:
    usage = {CPU: amount_in(row, "cpu_usage_milli"), MEMORY: amount_in(row, "memory_usage_mib")}
    if known := {name: amount for name, amount in usage.items() if amount is not None}:
        bundle.usage[mission.key] = Resources(known)


def _modules(requests: tuple[int, int], caps: tuple[int, int], devices: int, share: int, models: str) -> tuple[Module]:
    gpus = {GPU: devices * share} if devices else {}
    allowed = {model.strip() for model in models.split("|")} - {""}
    module = Module(
        requests=Resources({CPU: requests[0], MEMORY: requests[1]} | gpus),
        limits=Resources({name: cap for name, cap in zip((CPU, MEMORY), caps, strict=True) if cap}),
        gpu_devices=devices if devices > 1 and share < DEVICE_MILLI else 0,
        gpu_models=tuple(sorted(allowed)) if devices else (),
    )
    return (module,)


def _required(row: Row, column: str) -> int:
    amount = amount_in(row, column)
    if amount is None:
        raise row.error(column, "is empty")
    return amount


def amount_in(row: Row, column: str) -> int | None:
    """The cell in Orbit's units. Only memory and measured usage may have a fraction, which is rounded up."""
    number = row.number(column)
    if number is None:
        return None
    scale, most = _OF_MEMORY if column.endswith("_mib") else _OF_THE_REST
    if number * scale > most:
        raise row.error(column, f"{row.text(column)} is too large; the limit is {most // scale:,}")
    if number % 1 and scale == 1 and "usage" not in column:
        raise row.error(column, f"must be a whole number, not {row.text(column)}")
    return math.ceil(number * scale)
