"""Reach each of a gateway's workers, which share one port."""

import select
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

import psutil

from tests.support.gateway import Client
from tests.support.waiting import eventually


@dataclass
class Worker(Client):
    """A client that keeps to one connection, and so to one worker."""

    process: psutil.Process
    connection: object

    @contextmanager
    def connected(self):
        yield self.connection


@contextmanager
def each_worker(process, client, count):
    found = []

    def connect_again():
        connection = client.connect()
        with ExitStack() as stopped:
            for worker in found:  # So that another has to take the connection.
                worker.process.suspend()
                stopped.callback(worker.process.resume)
            connection.request("GET", "/health")
            select.select([connection.sock], [], [], 0.2)
        connection.getresponse().read()
        for child in set(psutil.Process(process.pid).children()) - {worker.process for worker in found}:
            with suppress(psutil.NoSuchProcess):
                if connection.sock.getsockname() in (one.raddr for one in child.net_connections()):
                    found.append(Worker(client.url, child, connection))
                    return len(found) == count
        connection.close()
        return False

    try:
        eventually(connect_again)
        yield found
    finally:
        for worker in found:
            worker.connection.close()
