"""One more settings class in the registry is all that reading and explaining a job need."""

from typing import Literal

import pytest
from pydantic import PositiveInt

from fedrl.algorithms.registry import SETTINGS
from fedrl.core.settings import AlgorithmSettings
from fedrl.errors import InputError
from fedrl.job import load

SOLO = {"env": {"id": "Some-v0"}, "algorithm": {"name": "solo"}}


class SoloSettings(AlgorithmSettings):
    name: Literal["solo"]
    hidden: tuple[PositiveInt, ...] = (8,)
    double: bool = False


@pytest.fixture(autouse=True)
def _with_solo(monkeypatch):
    monkeypatch.setitem(SETTINGS, "solo", SoloSettings)


def test_its_keys_are_read():
    job = load.load_job(SOLO, ["algorithm.hidden=[4, '1e2']", "algorithm.double=true"])
    assert job.algorithm == SoloSettings(name="solo", hidden=(4, 100), double=True)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("algorithm.hiden=[4]", r"for solo. Did you mean algorithm.hidden\?"),
        ("algorithm.server_lr=1", "algorithm.server_lr for solo"),
        ("algorithm.hidden=[4, true]", "algorithm.hidden.1 should be a whole number, not true"),
        ("algorithm.name=slo", r"Did you mean solo\?"),
        ("agents=2", "solo is not federated"),
    ],
)
def test_its_mistakes_are_explained(override, message):
    with pytest.raises(InputError, match=message):
        load.load_job(SOLO, [override])
