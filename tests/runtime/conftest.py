"""Run the programs of `programs.py` as a user would, each in a bare account of its own."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pytest

HERE = Path(__file__).parent
PATIENCE = 90  # seconds until a hang counts as a failure


class Account:
    """An empty HOME and TMPDIR, none of Ray's variables, and the programs started there."""

    def __init__(self, root):
        self.root, self.home, self.temp, self.log = root, root / "home", root / "temp", root / "recorded"
        self.home.mkdir()
        self.temp.mkdir()
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
        self.env |= {"HOME": str(self.home), "TMPDIR": str(self.temp), "OMP_NUM_THREADS": "3"}

    def record(self):
        path = os.pathsep.join([str(HERE / "recorder"), str(HERE.parents[1])])
        self.env |= {"PYTHONPATH": path, "RECORDER_LOG": str(self.log)}

    def recorded(self):
        return set(self.log.read_text().splitlines())

    def write_modules(self):
        """A folder away from the working directory: a file, its sibling, and a package that git ignores."""
        package = self.root / "code" / "my_package"
        package.mkdir(parents=True)
        (package / "__init__.py").write_text("from .inner import NAME")
        (package / "inner.py").write_text("NAME = 'package'")
        (package / ".gitignore").write_text("*.py")
        (package.parent / "my_file.py").write_text("from my_sibling import NAME")
        (package.parent / "my_sibling.py").write_text("NAME = 'file'")
        return package.parent

    def start(self, program, *args, **variables):
        return subprocess.Popen(
            [sys.executable, HERE / "programs.py", program, *args],
            env=self.env | variables,
            cwd=self.temp,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def finish(self, process):
        """The status, and the output not yet read."""
        out, err = process.communicate("\n", timeout=PATIENCE)
        return process.returncode, out, err

    def run(self, program, *args, **variables):
        """What the program returned. It must succeed and print nothing else."""
        status, out, err = self.finish(self.start(program, *args, **variables))
        assert (status, err) == (0, "")
        return json.loads(out)

    def processes(self):
        """The living processes started here. Ray's titles overwrite `environ`, so go by directory."""
        found = psutil.process_iter(["cwd"])
        return [process for process in found if process.info["cwd"] == str(self.temp)]

    def leftovers(self):
        return [*self.processes(), *self.home.iterdir(), *self.temp.iterdir()]

    @staticmethod
    def eventually(condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            if time.monotonic() > deadline:
                return False
            time.sleep(0.02)
        return True


@contextlib.contextmanager
def new_account():
    with tempfile.TemporaryDirectory() as root:  # pytest's own paths are too long for sockets
        account = Account(Path(root).resolve())
        try:
            yield account
        finally:
            for process in account.processes():
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()


@pytest.fixture
def account():
    with new_account() as account:
        yield account


@pytest.fixture(scope="module")
def shared_account():
    with new_account() as account:
        yield account
