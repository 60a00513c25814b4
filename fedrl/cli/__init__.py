"""The `fedrl` command."""

from fedrl.cli.commands import app


def main() -> None:
    app(prog_name="fedrl")
