"""`python -m fedrl` is the `fedrl` command."""

from fedrl.cli import main

if __name__ == "__main__":
    main()
