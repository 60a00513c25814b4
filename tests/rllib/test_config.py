"""FastDQNConfig: RLlib's names mean what they mean there, and nothing is silently ignored."""

import pickle

import pytest
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig

from fedrl import InputError
from fedrl.algorithms.dqn.settings import DQNSettings
from fedrl.rllib import FastDQN, FastDQNConfig


class OnEpisodeEnd(RLlibCallback):
    def on_episode_end(self, **kwargs):
        pass


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ({}, {}),
        ({"lr": 0.01, "gamma": 0.5, "n_step": 2}, {"lr": 0.01, "gamma": 0.5, "n_step": 2}),
        ({"buffer_size": 77, "learning_starts": 0}, {"buffer_size": 77, "learning_starts": 0}),
        ({"train_batch_size_per_learner": 7}, {"batch_size": 7}),
        ({"train_batch_size": 32}, {"batch_size": 32}),
        ({"train_batch_size": 128, "batch_size": 128, "grad_clip": None}, {}),
        ({"hidden": (3,), "fcnet_hiddens": [3], "model": {"fcnet_hiddens": (3,)}}, {"hidden": [3]}),
        ({"grad_clip": 40, "double_q": False}, {"max_grad_norm": 40, "double": False}),
        ({"num_steps_sampled_before_learning_starts": 5}, {"learning_starts": 5}),
        ({"td_error_loss_fn": "mse", "num_atoms": 1, "noisy": False}, {"loss": "mse"}),
        ({"epsilon": [(0, 0.9), (500, 0.1)]}, {"epsilon": {"start": 0.9, "end": 0.1, "over": 500}}),
        ({"epsilon": 0.3}, {"epsilon": 0.3}),
        ({"lr": [[0, 0.5], [900, 0.125]]}, {"lr": 0.5, "lr_decay": 0.25, "lr_steps": 900}),
        ({"hiddens": [9]}, {"hidden": [9]}),
        ({"hiddens": [9], "fcnet_hiddens": [3, 4]}, {"hidden": [3, 4, 9]}),
        ({"model": {"fcnet_hiddens": [256, 256]}}, {"hidden": [256, 256]}),
        ({"target_network_update_freq": 600, "train_every": 4}, {"target_every": 150, "train_every": 4}),
        ({"training_intensity": 8, "batch_size": 32}, {"train_every": 4, "batch_size": 32}),
        ({"training_intensity": 256}, {"updates": 2, "train_every": 1}),
        (
            {
                "replay_buffer_config": {
                    "type": "PrioritizedEpisodeReplayBuffer",
                    "capacity": 50,
                    "alpha": 0.5,
                }
            },
            {"prioritized": True, "buffer_size": 50, "priority_alpha": 0.5},
        ),
    ],
)
def test_names_mean_the_same_in_a_call_and_in_a_dict(given, meant):
    called = FastDQNConfig().training(**given)
    for config in (called, FastDQNConfig.from_dict(given), FastDQNConfig.from_dict(called.to_dict())):
        config.validate()
        assert config.settings() == DQNSettings(**meant).resolved()


def by_attribute(given):
    config = FastDQNConfig()
    for name, value in given.items():
        setattr(config, name, value)
    return config


def by_item(given):
    config = FastDQNConfig()
    for name, value in given.items():
        config[name] = value
    return config


def round_trips(config):
    state, whole = config.get_state(), config.to_dict()
    copies = config.copy(), pickle.loads(pickle.dumps(config)), FastDQNConfig.from_state(state)
    return config, *copies, FastDQNConfig.from_dict(whole)


@pytest.mark.parametrize(
    "build", [lambda given: FastDQNConfig().training(**given), FastDQNConfig.from_dict, by_attribute, by_item]
)
@pytest.mark.parametrize(
    ("key", "other"),
    [
        ("batch_size", {"train_batch_size": 32}),
        ("batch_size", {"train_batch_size_per_learner": 32}),
        ("max_grad_norm", {"grad_clip": 5}),
        ("double", {"double_q": False}),
        ("loss", {"td_error_loss_fn": "mse"}),
        ("activation", {"model": {"fcnet_activation": "tanh"}}),
        ("buffer_size", {"replay_buffer_config": {"capacity": 50}}),
        ("prioritized", {"replay_buffer_config": {"type": "PrioritizedEpisodeReplayBuffer"}}),
        ("lr_decay", {"lr": [[0, 0.5], [900, 0.125]]}),
        ("train_every", {"training_intensity": 8}),
        ("target_every", {"target_network_update_freq": 600}),
        ("device", {"num_gpus_per_learner": 1}),
    ],
)
def test_a_setting_given_at_its_default_can_disagree_with_another_name(build, key, other):
    default = getattr(DQNSettings(), key)
    for config in round_trips(build({key: default, **other})):
        with pytest.raises(InputError, match=f"both set {key}"):
            config.validate()
    for config in round_trips(build(other)):
        assert getattr(config.settings(), key) != default


@pytest.mark.parametrize(
    "given",
    [
        {"max_grad_norm": 5, "grad_clip": None},
        {"device": "cuda", "num_gpus_per_learner": 0},
        {"fcnet_hiddens": [4], "model": {"fcnet_hiddens": [5]}},
        {"model_config": {"fcnet_hiddens": [4]}, "model": {"fcnet_hiddens": [5]}},
        {"num_env_runners": 0, "num_workers": 2},
    ],
)
def test_rllibs_own_names_and_defaults_can_disagree_too(given):
    with pytest.raises(InputError, match="both set"):
        FastDQNConfig.from_dict(given).validate()


def test_a_whole_config_that_does_not_say_what_was_given_still_loads():
    whole = FastDQNConfig().training(train_batch_size=32).to_dict()
    del whole["_given"]
    assert FastDQNConfig.from_dict(whole).settings().batch_size == 32


def test_a_checkpoints_config_remembers_what_was_given(tmp_path):
    algo = FastDQNConfig().environment("CartPole-v1").training(batch_size=128, double_q=False).build_algo()
    restored = FastDQN.from_checkpoint(algo.save_to_path(tmp_path)).config.copy(copy_frozen=False)
    assert restored.settings() == algo.config.settings()
    with pytest.raises(InputError, match="both set batch_size"):
        restored.training(train_batch_size=32).validate()


def test_the_model_config_gives_the_layers():
    config = FastDQNConfig().rl_module(model_config=DefaultModelConfig(fcnet_hiddens=[5]))
    assert (config.settings().hidden, config.settings().activation) == ([5], "tanh")
    assert FastDQNConfig.from_dict({"model_config": {"fcnet_hiddens": [6]}}).settings().hidden == [6]


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda c: c.training(noisy=True), "noisy=True"),
        (lambda c: c.training(num_epochs=3, grad_clip_by="value"), "grad_clip_by='value', num_epochs=3"),
        (lambda c: c.training(dubble_q=True), "no setting dubble_q. Did you mean double_q"),
        (lambda c: c.update_from_dict({"gama": 0.5}), "no setting gama. Did you mean gamma"),
        (lambda c: c.training(lr=-1), "lr should be greater than 0"),
        (lambda c: c.training(batch_size=8, train_batch_size=9), "both set batch_size"),
        (lambda c: c.training(epsilon=[(0, 1), (5, 0.5), (9, 0)]), "epsilon is one straight line"),
        (lambda c: c.training(replay_buffer_config={"storage_unit": "episodes"}), "storage_unit"),
        (lambda c: c.learners(num_learners=2), "num_learners=2"),
        (lambda c: c.env_runners(num_envs_per_env_runner=4), "num_envs_per_env_runner=4"),
        (lambda c: c.env_runners(num_env_runners=-1), "num_env_runners"),
        (lambda c: c.environment(clip_rewards=True), "clip_rewards"),
        (lambda c: c.debugging(seed=-1), "seed"),
        (lambda c: c.framework("tf2"), "framework"),
        (lambda c: c.multi_agent(policies={"a", "b"}), "policies"),
        (lambda c: c.rl_module(model_config={"use_lstm": True}), "use_lstm"),
        (lambda c: c.evaluation(evaluation_config={"explore": True}), "explore"),
        (lambda c: c.evaluation(evaluation_duration="auto"), "evaluation_duration"),
        (lambda c: c.callbacks(OnEpisodeEnd), "OnEpisodeEnd.on_episode_end"),
        (lambda c: c.callbacks(on_episode_step=print), "on_episode_step"),
        (lambda c: c.environment("CartPol-v1"), "Did you mean 'CartPole-v1'"),
        (lambda c: c.environment("Pendulum-v1"), "Actions must be Discrete"),
        (lambda c: c.environment(None), "needs an env"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(change, named):
    with pytest.raises(InputError, match=named):
        change(FastDQNConfig().environment("CartPole-v1")).build_algo()


def test_a_trial_asks_for_its_gpu_and_its_runners():
    config = {"device": "cuda", "num_env_runners": 2, "num_cpus_per_env_runner": 0.5}
    assert FastDQN.default_resource_request(config).bundles == [{"CPU": 1, "GPU": 1}, *[{"CPU": 0.5}] * 2]
    assert FastDQN.default_resource_request({}).bundles == [{"CPU": 1}]
    shared = FastDQNConfig().learners(num_gpus_per_learner=0.25)
    assert FastDQN.default_resource_request(shared).bundles == [{"CPU": 1, "GPU": 0.25}]
