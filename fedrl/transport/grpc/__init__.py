"""Agents at sites that share no cluster. They dial the server, and poll it for calls."""

import os

# Read when grpc is imported. Its native log would repeat each refusal, and each retry.
os.environ.setdefault("GRPC_VERBOSITY", "NONE")
