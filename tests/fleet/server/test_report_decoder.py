import random

import pytest

from fleet.server.report_decoder import ReportDecoder
from orbit_api import InvalidInput, Summary, wire
from orbit_api.v1 import fleet_pb2 as pb


def reader_of(members):
    decoder = ReportDecoder(Summary, pb.Summary, members, 10_000, {})
    return lambda sent: decoder.read(sent.name, sent)


def message(name, *cpus):
    shapes = [pb.Shape(count=1, free={"cpu": str(cpu), "memory": "4Gi"}) for cpu in cpus]
    return pb.Summary(name=name, health="HEALTH_HEALTHY", free_shapes=shapes, empty_shapes=shapes[:1])


def test_each_summary_is_read_as_if_it_were_the_first():
    rng, reader = random.Random(1), reader_of({"a", "b"})
    for _ in range(200):
        sent = message(rng.choice("ab"), *rng.choices(range(8), k=rng.randrange(6)))
        sent.labels.update(rng.choice([{}, {"a": "1"}, {"a": "2"}, {"a": "1", "b": ""}]))
        sent.used.update(rng.choice([{}, {"cpu": "1"}, {"cpu": "2"}]))
        assert reader(sent) == wire.decode(Summary, sent)


def test_only_the_shapes_that_changed_are_read_again():
    reader = reader_of({"a"})
    before, after = (reader(message("a", 1, cpu)).free_shapes for cpu in (2, 3))
    assert after[0] is before[0]


def test_the_shapes_of_constellations_that_have_gone_are_not_kept():
    reader = reader_of({"a"})
    first = {name: reader(message(name, 1)).free_shapes[0] for name in "abcde"}
    assert [name for name in "ab" if reader(message(name, 1)).free_shapes[0] is first[name]] == ["a"]


def test_a_bad_shape_among_known_ones_is_refused_with_its_place():
    reader = reader_of({"a"})
    reader(message("a", 1, 2))
    with pytest.raises(InvalidInput, match=r"^free_shapes\[1\]\.free\.cpu: "):
        reader(message("a", 1, "lots"))


def test_a_report_with_nothing_new_keeps_its_own_sequence():
    reader, sent = reader_of({"a"}), message("a", 1, 2)
    for sequence in (1, 2, 0, 7):
        sent.sequence = sequence
        assert reader(sent) == wire.decode(Summary, sent)
        assert sent.sequence == sequence
