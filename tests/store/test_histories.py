import os

import pytest

from proxy.store import histories as module
from proxy.store.histories import KEY_SIZE, Gone, Histories, Writes
from proxy.store.shelf import MemoryShelf


class WatchedShelf(MemoryShelf):
    def __init__(self):
        super().__init__(1 << 30)
        self.asked = []

    async def get(self, keys):
        self.asked += keys
        return await super().get(keys)


@pytest.fixture
def shelf():
    return WatchedShelf()


@pytest.fixture
def histories(shelf):
    return Histories(shelf, os.urandom(KEY_SIZE))


def items(*numbers):
    return [{"number": number} for number in numbers]


async def grown(histories, shelf, head, *numbers):
    """Return the head after each item is added in a chunk of its own."""
    for item in items(*numbers):
        writes = Writes()
        head = await histories.extend(head, [item], writes)
        await shelf.put(writes.records, writes.refreshed)
    return head


@pytest.mark.parametrize("length", [0, 1, 65, 200])
async def test_a_history_is_read_whole_and_in_order(histories, shelf, length):
    head = await grown(histories, shelf, histories.root, *range(length))
    assert await histories.read(head) == items(*range(length))


async def test_a_turn_reads_only_the_chunks_that_are_new(histories, shelf):
    earlier = await grown(histories, shelf, histories.root, *range(100))
    await histories.read(earlier)
    head = await grown(histories, shelf, earlier, 100, 101)
    shelf.asked.clear()
    assert await histories.read(head) == items(*range(102))
    assert len(shelf.asked) == 2


async def test_branches_keep_their_own_items(histories, shelf):
    trunk = await grown(histories, shelf, histories.root, 0, 1)
    await histories.read(trunk)
    left = await grown(histories, shelf, trunk, 2)
    right = await grown(histories, shelf, trunk, 3)
    assert await histories.read(left) == items(0, 1, 2)
    assert await histories.read(right) == items(0, 1, 3)
    assert await histories.read(trunk) == items(0, 1)


async def test_a_change_to_what_was_read_does_not_reach_the_next_reader(histories, shelf):
    head = await grown(histories, shelf, histories.root, 0)
    (await histories.read(head))[0]["number"] = 9
    assert await histories.read(head) == items(0)


async def test_a_history_too_large_to_remember_is_read_all_the_same(histories, shelf, monkeypatch):
    monkeypatch.setattr(module, "_recently_read", module.LRUCache(maxsize=10, getsizeof=len))
    head = await grown(histories, shelf, histories.root, 0, 1)
    assert await histories.read(head) == items(0, 1)


async def test_what_is_left_of_a_history_is_not_passed_off_as_all_of_it(histories, shelf):
    first = await grown(histories, shelf, histories.root, 0)
    head = await grown(histories, shelf, first, 1)
    await shelf.delete([first])
    with pytest.raises(Gone):
        await histories.read(head)


async def test_a_history_in_use_keeps_its_beginning_fresh(histories, shelf, monkeypatch):
    first = await grown(histories, shelf, histories.root, 0)
    head = await grown(histories, shelf, first, 1)
    monkeypatch.setattr(module, "_REFRESH_AFTER", 0)
    writes = Writes()
    await histories.extend(head, items(2), writes)
    assert writes.refreshed == [head, first]
