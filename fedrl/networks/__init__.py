"""Function approximators behind one interface: a compiled MLP, and any torch module."""
