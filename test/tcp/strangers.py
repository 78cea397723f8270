"""strangers.py KIND COUNT ADDRESS:PORT...: connects so many times to each port of a test's own job.

It returns once all have connected. A child keeps the connections open until the cluster ends.
"""

import os
import random
import resource
import signal
import socket
import struct
import sys
from contextlib import suppress


def garbage(connection, number):
    connection.sendall(random.Random(number).randbytes(200 << number % 10))


def browser(connection, number):
    connection.sendall(b"GET / HTTP/1.1\r\nHost: node\r\n" + b"Accept: */*\r\n" * 20 + b"\r\n")


def zeros(connection, number):
    connection.sendall(bytes(4096))


def few_bytes(connection, number):
    connection.sendall(b"tern-tcp"[: 1 + number % 8])


def silence(connection, number):
    pass


def close(connection, number):
    connection.close()


def reset(connection, number):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


def main(kind, count, *places):
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    kept = []
    for number in range(int(count)):
        for place in places:
            kept.append(socket.create_connection(place.split(":"), timeout=10))
            # The rank may hang up before all is written.
            with suppress(ConnectionError):
                globals()[kind](kept[-1], number)
    if os.fork() == 0:
        signal.pause()


if __name__ == "__main__":
    main(*sys.argv[1:])
