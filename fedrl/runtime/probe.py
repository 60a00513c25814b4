"""A program that tries a cluster's address, and prints as JSON either the address or the problem."""

import json
import socket
import sys

from ray.exceptions import AuthenticationError

from fedrl.runtime.cluster import split_address
from fedrl.runtime.private import supported_ray

_SECONDS = 4


@supported_ray()
def _try(address: str) -> str:
    from ray._common.usage.usage_lib import get_cluster_metadata
    from ray._private import services, utils
    from ray._private.authentication.authentication_token_setup import ensure_token_if_auth_enabled
    from ray._raylet import GcsClient  # type: ignore[attr-defined]

    resolved = services.canonicalize_bootstrap_address(address)
    assert resolved is not None
    socket.create_connection(split_address(resolved), timeout=_SECONDS).close()
    ensure_token_if_auth_enabled(create_token_if_missing=False)
    client = GcsClient(address=resolved)
    if metadata := get_cluster_metadata(client):
        utils.check_version_info(metadata, "this machine")
    nodes = client.get_all_node_info(timeout=_SECONDS)
    alive = {node_id.hex() for node_id, node in nodes.items() if node.state == node.ALIVE}
    if alive.isdisjoint(services.find_node_ids()):
        raise RuntimeError("this machine is not one of its nodes. Run the command on one that is.")
    return resolved


def main(address: str) -> None:
    """Print the verdict on `address`."""
    try:
        verdict = {"address": _try(address)}
    except AuthenticationError:
        verdict = {"problem": "the token is missing or wrong. Set RAY_AUTH_TOKEN to the cluster's token."}
    except OSError as error:
        verdict = {"problem": f"it cannot be reached ({error.strerror or error})."}
    except Exception as error:
        verdict = {"problem": " ".join(str(error).split())}
    print(json.dumps(verdict), flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
