"""Every Python name that a release's manual has shown keeps working."""

import pkgutil

import pytest

NAMES = {
    "fedrl": "InputError Job RunError evaluate join load_policy make_credentials report resume serve submit "
    "train tune",
    "fedrl.rllib": "FastDQN FastDQNConfig",
    "fedrl.runs.location": "put_file readable",
    "fedrl.runtime.head": "main",
    "fedrl.runtime.local": "LocalCluster LocalCluster.add_workers LocalCluster.kill_worker "
    "LocalCluster.processes",
    "fedrl.runtime.resources": "free_cpus require total_cpus",
    "fedrl.runtime.session": "session",
    "fedrl.tabular.planning": "policy_iteration value_iteration",
    "fedrl.user_code": "user_modules",
    "fedrl_envs": "model_of",
    "fedrl_envs.build": "from_arrays from_outcomes",
    "fedrl_envs.finite_env": "FiniteEnv",
    "fedrl_envs.mdp": "MDP MDP.same_dynamics",
}


@pytest.mark.parametrize(
    "name", [f"{home}:{name}" for home, names in NAMES.items() for name in names.split()]
)
def test_it_can_be_imported_and_called(name):
    assert callable(pkgutil.resolve_name(name))
