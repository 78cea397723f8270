"""Objects, long buffers, threads and a window, between two ranks."""

from array import array
from concurrent.futures import ThreadPoolExecutor

from mpi4py import MPI

world = MPI.COMM_WORLD
peer = 1 - world.rank


def swap(tag):
    return world.sendrecv({"from": world.rank, "text": "x" * 4**tag}, peer, tag, None, peer, tag)


with ThreadPoolExecutor(4) as threads:
    got = list(threads.map(swap, range(10)))
assert got == [{"from": peer, "text": "x" * 4**tag} for tag in range(10)]

numbers = array("i", range(world.rank, world.rank + 500_000))
world.Sendrecv_replace(numbers, peer, source=peer)
assert numbers == array("i", range(peer, peer + 500_000))

window = MPI.Win.Create(numbers, comm=world)
window.Fence()
window.Put(array("i", [-1 - world.rank]), peer)
window.Fence()
assert numbers[0] == -1 - peer
window.Free()
print("all is right")
