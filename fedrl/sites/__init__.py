"""A federation across sites: `fedrl serve` and `fedrl join`."""

DEFAULT_ADDRESS = "127.0.0.1:7600"
