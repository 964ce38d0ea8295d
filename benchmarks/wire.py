"""A relay on loopback whose connections can be cut or go silent. The tests of failures use it too."""

import select
import socket
import threading
from collections.abc import Callable
from contextlib import suppress


class Link:
    """One connection. While it is silent, both ends stay open and neither hears from the other."""

    def __init__(self, client: socket.socket, server: socket.socket) -> None:
        self.client = client
        self.server = server
        self.flowing = threading.Event()
        self.flowing.set()

    def silence(self) -> None:
        self.flowing.clear()

    def resume(self) -> None:
        """Delivers what was held back."""
        self.flowing.set()

    def cut(self) -> None:
        for end in (self.client, self.server):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        self.flowing.set()

    @property
    def abandoned(self) -> bool:
        """Whether the client has hung up, even during a silence."""
        poll = select.poll()
        try:
            poll.register(self.client, select.POLLRDHUP)
        except ValueError:
            return True
        return bool(poll.poll(0))


class Wire:
    """Passes connections on to `target`, a port on loopback or the path of a Unix socket.

    `watch` sees each piece, in either direction, before it is passed on. It may silence or cut the link.
    """

    def __init__(self, target: int | str) -> None:
        self.target = target
        self.watch: Callable[[Link, bytes], None] = lambda link, piece: None
        self.links: list[Link] = []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        for link in list(self.links):
            link.cut()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._relay, args=(client,), daemon=True).start()

    def _relay(self, client: socket.socket) -> None:
        target = self.target
        family = socket.AF_INET if isinstance(target, int) else socket.AF_UNIX
        with client, socket.socket(family) as server, suppress(OSError):
            server.connect(("127.0.0.1", target) if isinstance(target, int) else target)
            for end in (client, server):
                if end.family == socket.AF_INET:
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            link = Link(client, server)
            self.links.append(link)
            answers = threading.Thread(target=self._pump, args=(link, server, client), daemon=True)
            answers.start()
            self._pump(link, client, server)
            answers.join()
            self.links.remove(link)

    def _pump(self, link: Link, source: socket.socket, sink: socket.socket) -> None:
        with suppress(OSError):
            while piece := source.recv(1 << 16):
                self.watch(link, piece)
                link.flowing.wait()
                sink.sendall(piece)
        link.flowing.wait()
        link.cut()
