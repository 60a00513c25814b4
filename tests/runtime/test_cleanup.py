"""However the driver ends, the embedded Ray leaves nothing behind."""

import json
import os
import signal
from contextlib import suppress
from pathlib import Path

import pytest

from fedrl.runtime.session import session


def test_two_at_once_one_of_them_failing_under_a_long_tmpdir(account):
    long_temp = account.root / ("long" * 30)
    long_temp.mkdir()
    returning, raising = account.start("wait"), account.start("wait", "raise", TMPDIR=str(long_temp))
    addresses, directories, _ = zip(
        *(json.loads(p.stdout.readline()) for p in (returning, raising)), strict=True
    )
    assert addresses[0] != addresses[1]
    assert all(Path(directory).is_dir() for directory in directories)

    assert account.finish(raising) == (0, '["LookupError", true]\n', "")
    assert account.finish(returning) == (0, '["returned", true]\n', "")
    assert not any(Path(directory).exists() for directory in directories)
    assert [*account.leftovers(), *long_temp.iterdir()] == []


@pytest.mark.parametrize("moment", ["starting", "running"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda n: n.name)
def test_a_signal_to_the_process_group(account, number, moment):
    driver = account.start("wait")
    if moment == "starting":
        assert account.eventually(lambda: list(account.temp.glob("fedrl-*")))
    else:
        assert account.temp in Path(json.loads(driver.stdout.readline())[1]).parents
    assert len(account.processes()) > 1

    os.killpg(driver.pid, number)

    if number == signal.SIGINT:
        status, out, errors = account.finish(driver)
        assert (status, out, errors) == (0, '["KeyboardInterrupt", true]\n', ""), errors
        assert account.leftovers() == []
    else:
        assert account.finish(driver) == (-number, "", "")
        assert account.eventually(lambda: not account.leftovers())


def test_an_import_during_the_start_cannot_swallow_a_signal():
    def swallowing():
        with suppress(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt), session(meanwhile=swallowing):
            pass
    finally:
        signal.signal(signal.SIGINT, before)
