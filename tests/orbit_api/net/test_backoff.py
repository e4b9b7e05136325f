from orbit_api.net.backoff import Backoff


def test_pauses_double_up_to_the_longest_and_start_again():
    backoff = Backoff(1, 5)
    assert ([backoff.next_s() for _ in range(5)], backoff.is_at_longest) == ([1, 2, 4, 5, 5], True)
    backoff.reset()
    assert (backoff.is_at_longest, backoff.next_s()) == (False, 1)


def test_jitter_only_shortens():
    pauses = {Backoff(8, 4, jitter=0.5).next_s() for _ in range(100)}
    assert len(pauses) > 90
    assert 2 <= min(pauses) < max(pauses) <= 4
