import concurrent.futures
import os
import time
import traceback

import pytest

from orbit_api import CallFailed, Executor, InvalidInput, JobFilter, JobState
from orbit_cli.demo.processes import wait_for


@pytest.fixture
def address(rig):
    rig.agent()
    return rig.server.address


def test_closures_run_as_jobs_and_a_map_is_one_array(rig, address):
    offset = 10
    with Executor(address, cpu=2) as pool:
        assert isinstance(pool, concurrent.futures.Executor)
        one = pool.submit(lambda a, *, b: (a + b + offset, os.environ["CAPSULE_NAME"]), 1, b=2)
        assert list(pool.map(lambda a, b: a * b, range(5), range(5, 10), chunksize=2)) == [0, 6, 14, 24, 36]
        assert list(pool.map(abs, [])) == []
    assert one.result()[0] == 13
    assert one.result()[1].startswith(one.job.name)
    rows = rig.client.jobs.find()
    assert sorted((each.job.is_array, each.task) for each in rows) == [(False, None), (True, 0), (True, 1), (True, 2)]
    assert {each.requests["cpu"] for each in rows} == {2000}
    with pytest.raises(RuntimeError, match="after shutdown"):
        pool.submit(abs, 1)


def test_an_exception_comes_back_with_its_traceback_and_a_crash_with_its_cause(address):
    def invert(number):
        return 1 / number

    with Executor(address) as pool:
        results, crash = pool.map(invert, [2, 0, 1]), pool.submit(os._exit, 9)
        assert next(results) == 0.5
        with pytest.raises(ZeroDivisionError) as raised:
            next(results)
    assert "in invert" in "".join(traceback.format_exception(raised.value))
    assert isinstance(crash.exception(), CallFailed)
    assert "code 9" in str(crash.exception())


def test_cancelling_stops_a_call_that_runs(rig, address):
    with Executor(address) as pool:
        future = pool.submit(time.sleep, 600)
        wait_for(future.running, "it to start")
        assert future.cancel()
        assert concurrent.futures.wait([future], 30).done == {future}
    wait_for(lambda: [each.state for each in rig.client.jobs.find(JobFilter())] == [JobState.CANCELLED], "its end")


def test_a_node_without_the_interpreter_says_so(address):
    with Executor(address, python="/opt/absent/python") as pool, pytest.raises(CallFailed, match="python="):
        pool.submit(abs, 1).result()
    with pytest.raises(InvalidInput, match="array"):
        Executor(address, array="0-3")
