import asyncio

from cxr_triage.cases.budget import ByteBudget


def admitted_at_once(total, sizes, cancel=()):
    """The uploads in hand at first, and then the order in which all were admitted."""

    async def run():
        budget, order, go = ByteBudget(total), [], asyncio.Event()

        async def upload(number, size):
            async with budget.hold(size):
                order.append(number)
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
    assert admitted_at_once(100, [40, 40, 40, 1]) == ([0, 1], [0, 1, 2, 3])


def test_two_uploads_of_any_size_fit():
    assert admitted_at_once(100, [10**12] * 3) == ([0, 1], [0, 1, 2])


def test_a_sender_that_leaves_gives_back_its_room_and_its_place():
    assert admitted_at_once(100, [50] * 5, cancel=[0, 1, 2])[1] == [0, 1, 3, 4]
