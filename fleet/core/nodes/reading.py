"""Makes groups of nodes from a summary's label table, or else its shapes, or else its totals."""

from collections.abc import Mapping, Sequence

import numpy as np

from fleet.core.nodes.groups import FIRST_NODE, FREE, KIND, NODES, Layout, NodeGroups
from fleet.core.nodes.kinds import NodeKind, NodeKinds
from orbit_api.model.reports import NodeClass, Shape, Summary
from orbit_api.rules.fit import Room
from orbit_api.rules.label_table import LabelTable
from orbit_api.rules.resources import GPU, PODS, Unit
from orbit_api.rules.room_arrays import Ints

_PLAIN = NodeClass()


def free_groups(summary: Summary) -> NodeGroups:
    if summary.label_table:
        return _groups(summary, LabelTable.unpack(summary.label_table), ())
    return _groups(summary, None, summary.free_shapes) if summary.free_shapes else _by_totals(summary, summary.used)


def empty_groups(summary: Summary) -> NodeGroups:
    """The nodes as they would be with no work."""
    has_nodes = summary.empty_shapes or summary.pools
    return _groups(summary, None, summary.empty_shapes) if has_nodes else _by_totals(summary, {})


def most_in_label_table(label_table: LabelTable) -> dict[str, int]:
    """For each resource, the most that any one node has free."""
    return {name: max(each.values) for name, each in label_table.free.items()} | {
        GPU: max(map(sum, label_table.devices.values))
    }


def most_in_shapes(shapes: Sequence[Shape], name: str) -> int:
    if name == PODS:
        return max((each.room.free_of(name) for each in shapes if each.count), default=0)
    if name == GPU:
        having = [each for each in shapes if each.count and (each.gpus_free_milli or GPU in each.free)]
        return max([each.free.get(GPU, sum(each.gpus_free_milli)) for each in having], default=0)
    return max([each.free.get(name, 0) for each in shapes if each.count], default=0)


def _by_totals(summary: Summary, used: Mapping[str, int]) -> NodeGroups:
    free = {name: max(n - used.get(name, 0), 0) for name, n in ({PODS: Unit.COUNT.value} | summary.capacity).items()}
    layout = Layout(NodeKinds(None, (), ()), list(free), by_totals=True, counts_devices=False, is_whole=True)
    return NodeGroups(layout, np.array([[1, 0, 0, 0, *free.values()]], np.int64).T)


def _groups(summary: Summary, label_table: LabelTable | None, shapes: Sequence[Shape]) -> NodeGroups:
    classes, counts_devices = dict(enumerate(summary.node_classes)), not summary.whole_gpus_only
    shapes = [each for each in shapes if each.count]
    # A class that is in no shape describes nodes with no room, which still count for spreading.
    numbers = {key: n for n, key in enumerate(dict.fromkeys((each.node_class, each.gpu_model) for each in shapes))}
    listed = [NodeKind(_PLAIN if number is None else classes[number], model) for number, model in numbers]
    listed += [] if label_table else [NodeKind(each, "") for each in classes.values()]
    first = label_table.rows if label_table else 0
    heads = [(each.count, 0, first + numbers[each.node_class, each.gpu_model], 0) for each in shapes]
    rooms = [each.room for each in shapes]
    for pool in (each for each in summary.pools if each.count):
        heads.append((pool.count, 0, first + len(listed), 1))
        rooms.append(pool.shape.room)
        listed.append(NodeKind(NodeClass(labels=pool.labels, taints=pool.taints), pool.gpu_model, is_unstarted=True))

    names = list({*(name for room in rooms for name in room.free), *(label_table.free if label_table else ()), GPU})
    devices = [*(room.gpus for room in rooms), *(label_table.devices.values if label_table else ())]
    depth = max(map(len, devices), default=0) if counts_devices else 0
    table = _table(heads, rooms, names, depth)
    if label_table:
        table = np.concatenate([_table_of(label_table, names, depth), table], axis=1)
    table[FIRST_NODE] = table[NODES].cumsum() - table[NODES]
    is_whole = not label_table.partial if label_table else sum(each.count for each in shapes) >= summary.node_count
    kinds = NodeKinds(label_table, listed, label_table.omitted if label_table else summary.omitted_labels)
    return NodeGroups(Layout(kinds, names, by_totals=False, counts_devices=counts_devices, is_whole=is_whole), table)


def _table(heads: Sequence[tuple[int, ...]], rooms: Sequence[Room], names: list[str], depth: int) -> Ints:
    table = np.zeros((FREE + len(names) + depth, len(rooms)), np.int64)
    if rooms:
        table[:FREE] = list(zip(*heads, strict=True))
        table[FREE : FREE + len(names)] = [[room.free.get(name, 0) for room in rooms] for name in names]
    if rooms and depth:
        table[-depth:] = _padded([room.gpus for room in rooms], depth)
    return table


def _table_of(label_table: LabelTable, names: list[str], depth: int) -> Ints:
    table = np.zeros((FREE + len(names) + depth, label_table.rows), np.int64)
    table[NODES], table[KIND] = label_table.count.by_row(), np.arange(label_table.rows)
    for name, column in label_table.free.items():
        table[FREE + names.index(name)] = column.by_row()
    table[FREE + names.index(GPU)] = np.array(list(map(sum, label_table.devices.values)))[label_table.devices.codes]
    if depth:
        table[-depth:] = _padded(label_table.devices.values, depth)[:, label_table.devices.codes]
    return table


def _padded(devices: Sequence[Sequence[int]], depth: int) -> Ints:
    return np.array([[*each, *[0] * (depth - len(each))] for each in devices], np.int64).T
