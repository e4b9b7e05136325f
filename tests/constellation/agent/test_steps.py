import random
from collections import Counter

import pytest

from constellation.agent.keeper.steps import Steps
from orbit_api.model.control import StepEnd, StepRequest
from orbit_api.primitives.errors import TransferFailed


@pytest.mark.parametrize("seed", range(20))
def test_steps_never_share_a_cpu_or_gpu_and_each_starts_once_the_others_have_ended(seed):
    draw = random.Random(seed)
    nodes, cpus, gpus = draw.randint(1, 4), draw.randint(1, 6), draw.randint(0, 3)
    steps, live = Steps([f"n{each}" for each in range(nodes)], cpus, gpus), {}
    for number in range(60):
        sizes = {"tasks": draw.randint(1, 6), "cpus_per_task": draw.randint(0, 2), "gpus_per_task": draw.randint(0, 1)}
        request = StepRequest(id=f"{number:032x}", **sizes)
        if request.tasks > nodes * min(cpus // (request.cpus_per_task or 1), gpus if request.gpus_per_task else cpus):
            with pytest.raises(TransferFailed):
                steps.begin(request, 1.0)
            continue
        while not (result := steps.begin(request, 1.0)).shares:
            del live[ending := draw.choice(list(live))]
            assert steps.end(StepEnd(number=ending), 2.0)
        assert steps.begin(request, 1.0) == result
        assert sum(each.tasks for each in result.shares) == request.tasks
        live[result.step] = request, result.shares
        used = Counter(e.rank for _, shares in live.values() for e in shares for _ in range(e.cpus))
        devices = [
            (e.rank, gpu) for asked, shares in live.values() if asked.gpus_per_task for e in shares for gpu in e.gpus
        ]
        assert max(used.values()) <= cpus
        assert len(devices) == len(set(devices))
