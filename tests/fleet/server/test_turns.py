import asyncio

from fleet.server.turns import Turns


async def test_a_long_search_lets_a_short_one_by_and_ends_with_its_caller():
    turns, ended = Turns(), []

    def endless():
        try:
            while True:
                yield
        finally:
            ended.append(True)

    def short():
        yield
        return "done"

    long = asyncio.create_task(turns.run(endless()))
    await asyncio.sleep(0.02)
    assert (await turns.run(short()), ended) == ("done", [])
    long.cancel()
    await asyncio.wait([long])
    assert ended == [True]
