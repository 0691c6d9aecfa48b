import asyncio

from cxr_triage.web.room import UploadRoom


def admitted_at_once(sizes, actors=None, cancel=(), arrive=False):
    """The uploads in hand at first, and then the order in which all were admitted."""

    async def run():
        room, order, go = UploadRoom(10, 3, slot_bytes=10), [], asyncio.Event()

        async def upload(number, size):
            async with room.take(actors[number] if actors else str(number), size) as arrived:
                order.append(number)
                if arrive:
                    await arrived()
                await go.wait()

        tasks = [asyncio.create_task(upload(*pair)) for pair in enumerate(sizes)]
        await asyncio.sleep(0)
        first = list(order)
        for number in cancel:
            tasks[number].cancel()
        go.set()
        await asyncio.wait_for(asyncio.gather(*tasks, return_exceptions=True), 10)
        return first, order

    return asyncio.run(run())


def test_uploads_past_the_budget_wait_and_small_ones_do_not_overtake():
    assert admitted_at_once([40, 40, 40, 1]) == ([0, 1], [0, 1, 2, 3])


def test_two_uploads_of_any_size_fit():
    assert admitted_at_once([10**12] * 3) == ([0, 1], [0, 1, 2])


def test_a_sender_that_leaves_gives_back_its_room_and_its_place():
    assert admitted_at_once([50] * 5, cancel=[0, 1, 2])[1] == [0, 1, 3, 4]


def test_one_actors_bodies_arrive_into_half_of_the_slots_and_of_the_bytes():
    assert admitted_at_once([1] * 8, "aaaaaaab")[0] == [0, 1, 2, 3, 4, 7]
    assert admitted_at_once([40, 40, 40, 50], "aaab")[0] == [0, 3]


def test_one_actors_full_line_turns_away_nobody_else():
    assert admitted_at_once([50] * 7, "aaaaabc") == ([0, 5], [0, 5, 6, 1, 2, 3])


def test_bodies_that_have_arrived_may_fill_the_room():
    assert admitted_at_once([1] * 11, "a" * 11, arrive=True)[0] == list(range(10))
