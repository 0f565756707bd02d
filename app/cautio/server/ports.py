"""The service's sockets. They open before anything slow is imported, so early clients wait."""

import errno
import socket


def listen(host: str, port: int) -> list[socket.socket]:
    """On every address that `host` has on this machine."""
    found = socket.getaddrinfo(host or None, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
    sockets, absent = [], list[OSError]()
    for family, address in dict.fromkeys((entry[0], entry[4]) for entry in found):
        try:
            sockets.append(socket.create_server(address, family=family))
        except OSError as error:
            # A name may have an IPv6 address where IPv6 is turned off.
            if error.errno not in (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT):
                raise
            absent.append(error)
    if not sockets:
        raise absent[0]
    return sockets
