import pytest
from hypothesis import given, strategies as st

from constellation.core.scheduler.placement.node_table import NodeTable
from orbit_api import InvalidInput, Resources
from orbit_api.rules.fit import Room
from tests.harness.making import module, node

devices = st.lists(st.sampled_from([0, 200, 400, 500, 1000]), max_size=5)
rooms = st.builds(
    lambda cpu, pods, gpus: Room(Resources({"cpu": cpu * 1000, "pods": pods, "gpu": sum(gpus)}), tuple(gpus)),
    st.integers(0, 8),
    st.integers(0, 9),
    devices,
)
demands = st.builds(
    lambda cpu, count, share: module(cpu, gpu=f"{count * share}m", gpu_devices=count).envelope.demand,
    st.integers(0, 3),
    st.integers(0, 3),
    st.sampled_from([200, 500, 1000]),
)


def test_a_share_must_fit_on_one_device():
    room = Room(Resources({"gpu": 800, "pods": 1}), (400, 400))
    assert room.fits(module(0, gpu=0.4).envelope.demand)
    assert not room.fits(module(0, gpu=0.5).envelope.demand)


def test_one_and_a_half_gpus_is_refused():
    with pytest.raises(InvalidInput, match="neither whole devices nor a share of one"):
        module(gpu=1.5)


@given(rooms, demands)
def test_copies_is_what_taking_from_the_emptiest_devices_achieves(room, demand):
    copies, left, taken = room.copies(demand), room, 0
    while left.fits(demand):
        emptiest = sorted(range(len(left.gpus)), key=left.gpus.__getitem__, reverse=True)[: demand.gpu_count]
        assert left.holds_on(demand, emptiest)
        left, taken = left.take(demand.amounts, tuple(emptiest)), taken + 1
    assert copies == taken


@given(rooms, demands)
def test_the_rule_gives_the_same_answer_on_arrays(room, demand):
    table = NodeTable()
    table.put(node("n", cpu=8, gpu=5), room)
    assert table.slice_of().fits(demand)[0] == room.fits(demand)
