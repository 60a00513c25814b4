"""Loaded by every Python process of a test: records look-ups and connections, and lets none go out."""

import os
import sys
from pathlib import Path

from ray._common.usage import usage_lib
from ray._private import services


def record(entry):
    with Path(os.environ["RECORDER_LOG"]).open("a") as log:
        print(entry, file=log)


def recording(name, answer):
    def look_up(*args):
        record(f"look-up {name}")
        return answer

    return look_up


def audit(event, args):
    if event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = args[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(args[1], tuple):
        host = args[1][0]
    else:
        return
    if host in ("127.0.0.1", "::1", "localhost"):
        record("loopback")
    else:
        record(f"outside {host}")
        raise OSError("refused by the recorder")


sys.addaudithook(audit)
usage_lib.get_cloud_from_metadata_requests = recording("metadata", "unknown")
services.node_ip_address_from_perspective = recording("route", "127.0.0.1")
record(f"process {os.getpid()}")
