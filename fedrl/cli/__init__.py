"""The `fedrl` command."""

from fedrl.cli import results, service, sites  # noqa: F401  (each adds its commands)
from fedrl.cli.commands import app


def main() -> None:
    app(prog_name="fedrl")
