"""Brings up the loopback interface, in a new network namespace."""

import fcntl
import socket
import struct

_SET_FLAGS = 0x8914
_UP = 1

with socket.socket() as handle:
    fcntl.ioctl(handle, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))
