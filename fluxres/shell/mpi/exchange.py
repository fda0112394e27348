"""An all-gather along a tree of a job's shells: each gives some bytes, and gets everybody's.

The first shell is the root, and its children use the links that they have to it. A shell further
down listens for its children when the job first needs the tree.

Between a shell and its children:
    "parent", endpoint          Where the child is to connect. It comes by way of the first shell.
    "up", node, protocol, data  The data of the child and of all below it.
    "down", data                The data of the whole job.
    "got"                       The child has had that.
"""

from collections import deque
from collections.abc import Callable
from functools import partial

from fluxres.shell.channel import Connection
from fluxres.shell.loop import Loop
from fluxres.shell.peers import Listener, connect, listen
from fluxres.shell.plan import LinkPlan, Message, MpiPlan

Post = Callable[..., None]
"""Takes the number of one of the job's nodes, and then the items of a message for its shell."""

_BROKEN_LINK_S = 3.0  # If a shell has died, the job ends for that better reason meanwhile.


class Exchange:
    def __init__(
        self, loop: Loop, plan: MpiPlan, link: LinkPlan, post: Post, fail: Callable[[str], None]
    ) -> None:
        self._loop, self._link, self._post, self._fail = loop, link, post, fail
        self._node, first_child = plan.node, plan.node * plan.fanout + 1
        self._children = range(first_child, min(first_child + plan.fanout, len(plan.hosts)))
        self._is_below_root = 0 < plan.node <= plan.fanout
        # What waits to be gathered, from this node and from each child: its protocol and data.
        self._parts = {node: deque[tuple[str, bytes]]() for node in (plan.node, *self._children)}
        self._waiting: deque[Callable[[bytes], None]] = deque()
        self._listener: Listener | None = None
        self._child_links: dict[int, Connection] = {}
        self._parent_link: Connection | None = None
        self._parent_address = ""
        self._results: deque[bytes] = deque()  # Those that some child has yet to confirm.
        self._confirmations = 0

    def gather(self, protocol: str, data: bytes, on_result: Callable[[bytes], None]) -> None:
        """Every shell calls this in the same order. The result is all their data, joined."""
        self._waiting.append(on_result)
        self._parts[self._node].append((protocol, data))
        if self._node and self._children and not self._listener:
            try:
                self._listener = listen(self._loop, self._link, self._accept)
            except OSError as error:
                self._fail(f"cannot listen for the job's other shells: {error.strerror}")
                return
            for child in self._children:
                self._post(child, "parent", self._listener.endpoint)
        self._send_up()

    def _accept(self, child: Connection) -> None:
        child.on_message = partial(self._on_child_message, child)

    def _on_child_message(self, child: Connection, message: Message) -> None:
        if message[0] == "up":
            self._child_links[message[1]] = child
        self.on_message(message)

    def on_message(self, message: Message) -> None:
        match message:
            case "parent", endpoint:
                self._connect(endpoint)
            case "up", node, protocol, data:
                self._parts[node].append((protocol, data))
                self._send_up()
            case "down", data:
                self._send_down(data)
            case ("got",):
                self._confirmations += 1
                if self._confirmations == len(self._children):
                    self._confirmations = 0
                    self._waiting.popleft()(self._results.popleft())

    def _connect(self, endpoint: Message) -> None:
        self._parent_address = endpoint[0]
        try:
            self._parent_link = connect(self._loop, endpoint)
        except OSError:
            self._on_parent_message(("closed",))
        else:
            self._parent_link.on_message = self._on_parent_message
            self._send_up()

    def _on_parent_message(self, message: Message) -> None:
        if message[0] == "closed":
            self._check_broken_link()
        elif self._parent_link:
            self._parent_link.send("got")
            self.on_message(message)

    def _check_broken_link(self) -> None:
        """The parent may just have finished, which harms nobody until a task waits for it."""
        self._loop.after(
            _BROKEN_LINK_S, self._give_up if self._waiting else self._check_broken_link
        )

    def _give_up(self) -> None:
        self._fail(
            f"MPI cannot start without the job's shell at {self._parent_address}: let nodes "
            "connect to each other, on the ports of tbon.shell-ports if that is set"
        )

    def _send_up(self) -> None:
        has_way_up = not self._node or self._is_below_root or self._parent_link
        while has_way_up and all(self._parts.values()):
            protocols, parts = zip(
                *(queue.popleft() for queue in self._parts.values()), strict=True
            )
            if len(set(protocols)) > 1:
                self._fail("some tasks speak PMI-1 and others PMIx: build all with the same MPI")
                return
            data = b"".join(parts)
            if self._parent_link:
                self._parent_link.send("up", self._node, protocols[0], data)
            elif self._node:
                self._post(0, "up", self._node, protocols[0], data)
            else:
                self._send_down(data)

    def _send_down(self, data: bytes) -> None:
        """Only the root is sure to outlast its children. Any other shell waits for "got"."""
        if self._child_links:
            self._results.append(data)
            for link in self._child_links.values():
                link.send("down", data)
            return
        for child in self._children:
            self._post(child, "down", data)
        self._waiting.popleft()(data)

    def close(self) -> None:
        for link in (self._listener, self._parent_link):
            if link:
                link.close()
