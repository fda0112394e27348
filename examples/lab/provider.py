"""Borrows boards from server.py."""

import os
import socket


def ask(verb, lease):
    with socket.create_connection(("127.0.0.1", int(os.environ["LAB_PORT"]))) as server:
        server.sendall(f"{verb} {lease.claim}\n".encode())
        if not (line := server.makefile().readline()):
            raise ConnectionError("the server hung up")
        return line.strip()


def acquire(lease):
    return ask("acquire", lease) or None  # The item's name, or None if there is none just now.


def setup(lease):
    return bool(ask("setup", lease))  # Here you would flash lease.item.


def renew(lease):
    return bool(ask("renew", lease))  # False if the server does not know the claim.


def release(lease):
    ask("release", lease)
