"""A buffer with rows in every table, and ways to damage its file."""

import random
import sqlite3
from contextlib import closing

from gateway.buffer.factory import open_buffer
from gateway.buffer.protocol import Outcome
from tests.buffer.support import DEAD, config_for, consume, record
from tests.support.events import facet

PAGE = 4096
JOBS = ("ash", "birch", "cedar")
EVENTS = 450
SETTLED = 30
"""The first events, which are delivered or dead. An event's id is its number and one."""


def numbered(number):
    """Every tenth is large enough for overflow pages."""
    noise = random.Random(number).randbytes(9000 if number % 10 == 9 else 20).hex()
    return record(JOBS[number % 3], number, noise=facet(text=noise))


async def fill(settings, targets=("a",)):
    buffer = await open_buffer(config_for(settings, targets))
    await buffer.append([numbered(n) for n in range(SETTLED)])
    delivered = Outcome("delivered", run_state=b"state")
    for target in targets:
        await consume(buffer.queue(target), SETTLED, lambda _, n: DEAD if n == 5 else delivered)
    await buffer.append([numbered(n) for n in range(SETTLED, EVENTS)])
    await buffer.close()
    return settings["path"] / "buffer.db"


def pages_of(file, tree, kind):
    """Each page's number and the count of its cells, from left to right."""
    query = "SELECT pageno, ncell FROM dbstat WHERE name = ? AND pagetype = ? ORDER BY path"
    with closing(sqlite3.connect(f"{file.as_uri()}?immutable=1", uri=True)) as db:
        return db.execute(query, (tree, kind)).fetchall()


def events_on_leaf(file, index):
    """Return the leaf's page and its events' numbers."""
    leaves = pages_of(file, "events", "leaf")
    first = sum(cells for _, cells in leaves[:index])
    page, cells = leaves[index]
    return page, set(range(first, first + cells))


def zero(file, page):
    with file.open("r+b") as opened:
        opened.seek((page - 1) * PAGE)
        opened.write(bytes(PAGE))


def flip_bits(file, numbers):
    chance = random.Random(7)
    with closing(sqlite3.connect(file)) as db, db:
        for number in numbers:
            [(packed,)] = db.execute("SELECT packed FROM events WHERE id = ?", (number + 1,))
            flipped = bytearray(packed)
            flipped[chance.randrange(len(packed))] ^= 1 << chance.randrange(8)
            db.execute("UPDATE events SET packed = ? WHERE id = ?", (flipped, number + 1))
