import copy
import inspect
import pickle
from dataclasses import KW_ONLY, FrozenInstanceError, dataclass, replace

import pytest

from orbit_api import InvalidInput, Mission, Module
from orbit_api.model.records import AdmittedMission
from orbit_api.primitives.quick_init import copier_of, quick_init


@pytest.mark.parametrize("slots", [True, False])
def test_it_makes_what_the_plain_one_does(slots):
    def define():
        @dataclass(frozen=True, slots=slots)
        class Point:
            x: int
            y: int = 2
            _: KW_ONLY
            z: int = 3

        return Point

    plain, quick = define(), quick_init(define())
    assert inspect.signature(quick) == inspect.signature(plain)
    point = quick(1, z=4)
    assert (type(point), repr(point), hash(point)) == (quick, repr(plain(1, z=4)), hash(plain(1, z=4)))
    with pytest.raises(FrozenInstanceError):
        point.x = 5
    with pytest.raises(TypeError, match="missing 1 required positional argument: 'x'"):
        quick()


def test_a_model_value_is_still_checked_copied_and_subclassed():
    class Mine(Mission):
        pass

    mission = Mission(name="a", modules=(Module(),))
    assert pickle.loads(pickle.dumps(mission)) == copy.deepcopy(mission) == replace(mission)
    assert type(Mine(name="a", modules=mission.modules)) is Mine
    with pytest.raises(InvalidInput, match="name: must not be empty"):
        replace(mission, name="")


def test_a_copier_replaces_fields_at_any_depth_and_checks_them():
    admitted = AdmittedMission(mission=Mission(name="a", modules=(Module(),)), version=1, priority=2, preempts=True)
    copy_with = copier_of(AdmittedMission, "version", "mission.name")
    assert copy_with(admitted, 7, "b") == replace(admitted, version=7, mission=replace(admitted.mission, name="b"))
    with pytest.raises(InvalidInput, match="name: must not be empty"):
        copy_with(admitted, 7, "")
