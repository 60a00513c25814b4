"""Each likely mistake gets exit status 2, one message with its cause, and no traceback."""

import pytest
from typer.testing import CliRunner

import fedrl
from fedrl.cli import app
from fedrl.core import policy
from fedrl.storage import archive

DQN = ["cartpole", "algorithm.steps=2000"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([*DQN, "env.id=CartPol-v1"], "Did you mean 'CartPole-v1'"),
        ([*DQN, "env.id=nowhere:Foo-v0"], "Cannot import 'nowhere'"),
        ([*DQN, "env.args.gravty=1"], "gravty"),
        (["demo", "env.args.slipp=0.1"], "slipp"),
        ([*DQN, "env.id=Pendulum-v1"], "Actions must be Discrete"),
        (["demo", "env.id=Pendulum-v1"], "Actions must be Discrete"),
        ([*DQN, "algorithm.her=future"], "needs a goal env"),
        ([*DQN, "env.id=support.probes:Constant-v0", "env.args.reward=nan"], "reward of nan"),
        (
            ["demo", "env.id=support.probes:Constant-v0", "env.args.reward=nan", "resources.actors=0"],
            "not finite",
        ),
        (["scheduling-pi", "env.id=fedrl/Tabular-v0", "env.args.path=absent.csv"], "absent.csv"),
        ([*DQN, "env.id=support.probes:Constant-v0", "env.args.reward=nan", "seeds=1"], "reward of nan"),
        (["absent.yaml"], "no job file or preset"),
    ],
)
def test_a_likely_mistake(tmp_path, arguments, cause):
    done = CliRunner().invoke(app, ["train", *arguments, "--out", str(tmp_path / "run")])
    assert (done.exit_code, done.stdout) == (2, "")
    assert cause in done.stderr
    assert "Traceback" not in done.stderr


def test_a_policy_past_the_limits_is_refused(tmp_path):
    with (tmp_path / "policy.safetensors").open("wb") as sparse:
        sparse.truncate(policy.MAX_BYTES + 1)
    with pytest.raises(fedrl.InputError, match="limit"):
        fedrl.load_policy(tmp_path)

    nested = []
    for _ in range(archive.MAX_DEPTH + 1):
        nested = [nested]
    archive.save(tmp_path / "policy.safetensors", "policy", nested)
    with pytest.raises(fedrl.InputError, match="nested"):
        fedrl.load_policy(tmp_path)


def test_a_policy_of_the_wrong_form_is_refused(tmp_path):
    archive.save(tmp_path / "policy.safetensors", "policy", {"shared": {"kind": "pickle"}, "agents": []})
    with pytest.raises(fedrl.InputError, match="not a fedrl policy"):
        fedrl.load_policy(tmp_path)
