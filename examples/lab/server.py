"""A lab's reservation server: `python server.py PORT BOARDS TTL`. It listens on loopback.

A request is one line, and so is its answer. A claim that is not renewed for TTL seconds lapses.
"""

import json
import socketserver
import sys
import time

port, boards, ttl_s = int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])
claims = {}  # The board, and when it was last renewed.
setups = []


def answer(verb, word=""):
    global boards, claims  # noqa: PLW0603
    claims = {c: (b, at) for c, (b, at) in claims.items() if time.monotonic() - at < ttl_s}
    taken = [board for board, _ in claims.values()]
    free = [f"b{n}" for n in range(boards) if f"b{n}" not in taken]
    if verb == "supply":
        boards = int(word)
    if verb in ("supply", "status"):
        return json.dumps({"boards": boards, "taken": taken, "setups": setups})
    if verb == "acquire" and word not in claims and free:
        claims[word] = free[0], 0
    if word not in claims:
        return ""
    board, _ = claims.pop(word)
    if verb != "release":
        claims[word] = board, time.monotonic()
    if verb == "setup":
        setups.append(board)
    return board


class Handler(socketserver.StreamRequestHandler):
    timeout = 5

    def handle(self):
        if words := self.rfile.readline(200).decode().split():
            self.wfile.write(f"{answer(*words)}\n".encode())


socketserver.TCPServer.allow_reuse_address = True
socketserver.TCPServer.request_queue_size = 128
with socketserver.TCPServer(("127.0.0.1", port), Handler) as server:
    print(f"listening on port {server.server_address[1]}", flush=True)
    server.serve_forever()
