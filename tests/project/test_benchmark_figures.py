import pytest

from benchmarks.figures import Figure, tell


@pytest.mark.parametrize(
    ("figure", "fails", "distance"),
    [
        (Figure("rate", 15, least=30, reached=16), False, "50% off"),
        (Figure("rate", 12, least=30, reached=16), True, "60% off"),
        (Figure("rate", 35, least=30, reached=50), True, "17% to spare"),
        (Figure("time", 2.5, most=2, reached=2.4), False, "25% off"),
        (Figure("time", 3.2, most=2, reached=2.4), True, "60% off"),
        (Figure("brief", 3.2, most=2, reached=2.4, noise=2), False, "60% off"),
        (Figure("brief", 5, most=2, reached=2.4, noise=2), True, "150% off"),
        (Figure("size", 201, most=200), True, "0% off"),
        (Figure("size", 100, most=200), False, "50% to spare"),
        (Figure("plain", 1), False, ""),
    ],
)
def test_a_benchmark_fails_only_when_it_is_clearly_worse_than_it_has_been(figure, fails, distance, capsys):
    assert tell([figure]) is fails
    assert distance in capsys.readouterr().out
