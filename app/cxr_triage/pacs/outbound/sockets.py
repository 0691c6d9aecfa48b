"""A TCP connection to a peer, under TLS if its settings say so."""

import socket

from cxr_triage.pacs.outbound.destinations import SocketPeer
from cxr_triage.pacs.outbound.errors import cannot_connect


def connect(peer: SocketPeer, timeout_seconds: float) -> socket.socket:
    try:
        plain = socket.create_connection((peer.host, peer.port), timeout_seconds)
        if peer.tls is None:
            return plain
        with plain:  # Once wrapped, it no longer owns the descriptor.
            return peer.tls.build_context().wrap_socket(plain, server_hostname=peer.host)
    except (OSError, UnicodeError) as error:
        raise cannot_connect(peer.address, error) from None
