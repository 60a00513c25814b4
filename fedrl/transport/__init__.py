"""Calling agents: in this process, on Ray actors, or at sites over gRPC. No transport knows an algorithm."""
