"""Proposals that share a template arrive as they would one by one."""

import random

import pytest

from orbit_api import InvalidInput, Proposal, wire
from orbit_api.v1 import constellation_pb2 as pb
from orbit_api.wire.proposals import apply_requests, read_proposals
from tests.harness.making import mission, node


@pytest.mark.parametrize("seed", range(5))
def test_they_are_sent_and_read_as_the_plain_codec_would(seed):
    rng = random.Random(seed)

    def some(name):
        fields = {"team": rng.choice("ab"), "priority": rng.choice([None, 0, 1]), "after": rng.choice([(), ("first",)])}
        spec = node(name) if rng.random() < 0.1 else mission(name, rng.choice([1, 2]), **fields)
        return Proposal(
            spec,
            only_if_fits=rng.random() < 0.2 and getattr(spec, "after", None) == (),
            request_id=rng.choice(["", "", name]),
        )

    proposals = [some(f"m{number}") for number in range(300)]
    messages = [each for request in apply_requests(proposals) for each in request.proposals]
    assert messages == [wire.encode(each, pb.Proposal) for each in proposals]
    assert list(read_proposals(messages)) == proposals


@pytest.mark.parametrize(("name", "cause"), [("a/b", "name"), ("first", "after")])
def test_a_name_is_checked_although_its_template_has_been(name, cause):
    (request,) = apply_requests(Proposal(mission(each, after=("first",))) for each in ("good", "bad"))
    request.proposals[1].mission.name = name
    with pytest.raises(InvalidInput, match=rf"proposals\[1\]\.mission\.{cause}"):
        list(read_proposals(request.proposals))
