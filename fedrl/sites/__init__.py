"""A federation across sites that share no cluster, over gRPC."""

import os

DEFAULT_ADDRESS = "127.0.0.1:7600"

# Read when grpc is imported. Its native log would repeat each refusal, and each retry.
os.environ.setdefault("GRPC_VERBOSITY", "NONE")
