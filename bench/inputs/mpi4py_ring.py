"""Passes buffers and pickled objects round a ring of ranks, and checks all that arrives."""

import random
import traceback
from array import array
from concurrent.futures import ThreadPoolExecutor

from mpi4py import MPI
from mpi4py.util import pkl5

world = MPI.COMM_WORLD
me = world.rank
left, right = (me - 1) % world.size, (me + 1) % world.size


def expect(received, sent, what):
    if received != sent:
        raise ValueError(f"rank {me} received a wrong {what}")


def noise(sender, size):
    return random.Random(f"{sender} {size}").randbytes(size)


def record(sender, number):
    return {"from": sender, "path": (number, [number / 7] * (number % 50)), "name": "é" * number}


def buffers():
    for size in [0, *((1 << power) + power % 3 - 1 for power in range(1, 24))]:
        outgoing, expected = noise(me, size), noise(left, size)
        for _ in range(min(500, (32 << 20) // (size + 1))):
            incoming = bytearray(size)
            world.Sendrecv(outgoing, right, recvbuf=incoming, source=left)
            expect(incoming, expected, f"buffer of {size} bytes")


def strided_buffers():
    for count in (10, 3000, 200_000):
        every_third = MPI.INT64_T.Create_vector(count, 1, 3).Commit()
        outgoing, incoming = array("q", range(me, me + 3 * count)), array("q", [-1]) * count
        world.Sendrecv([outgoing, 1, every_third], right, recvbuf=incoming, source=left)
        expect(incoming, array("q", range(left, left + 3 * count, 3)), "strided buffer")
        every_third.Free()


def objects(tag=0, count=5000):
    """mpi4py learns the length of a pickle from a matched probe."""
    for first in range(0, count, 50):
        numbers = range(first, first + 50)
        sends = [world.isend(record(me, number), right, tag) for number in numbers]
        for number in numbers:
            expect(world.recv(source=MPI.ANY_SOURCE, tag=tag), record(left, number), "object")
        MPI.Request.waitall(sends)


def objects_from_threads():
    expect(MPI.Query_thread(), MPI.THREAD_MULTIPLE, "level of thread support")
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(objects, (1, 2, 3), [200] * 3))


def large_objects():
    outgoing, expected = ([bytearray(noise(rank, 5_000_000)), rank] for rank in (me, left))
    for communicator in (world, pkl5.Intracomm(world)):
        expect(communicator.sendrecv(outgoing, right, source=left), expected, "large object")


def collected_objects():
    ranks = range(world.size)
    for number in range(0, 20_000, 100):
        root = number // 100 % world.size
        expect(world.bcast(record(me, number), root), record(root, number), "broadcast")
        expect(world.allgather(record(me, number)), [record(r, number) for r in ranks], "gather")


try:
    buffers()
    strided_buffers()
    objects()
    objects_from_threads()
    large_objects()
    collected_objects()
except Exception:
    traceback.print_exc()
    world.Abort(1)  # the other ranks would wait for ever
world.Barrier()
if me == 0:
    print("all arrived intact")
