from orbit_cli.demo.processes import wait_for
from tests.harness import fakes


class CountingPlane(fakes.LyingPlane):
    def __init__(self):
        super().__init__()
        self.calls = []

    def Register(self, request, context):
        self.calls.append("both" if request.HasField("consumption") else "summary")
        return super().Register(request, context)

    def RecordConsumption(self, request, context):
        self.calls.append("consumption")
        return super().RecordConsumption(request, context)


def test_a_report_is_one_call(lab):
    with fakes.serving(plane := CountingPlane()) as address:
        lab.constellation("c", "--fleet", address)
        wait_for(lambda: len(plane.calls) > 3, "three reports")
        assert plane.calls[:4] == ["both"] * 4
