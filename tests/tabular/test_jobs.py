"""Planning and Q-learning, through `fedrl.train`."""

import csv
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from support.jobs import command, job, metrics, policy_bytes, result_of

import fedrl
from fedrl.algorithms.tabular.q_learning import model_steps
from fedrl.runs.seeds import summarise
from fedrl.tabular.exact_evaluator import ExactEvaluator
from fedrl.tabular.planning import PolicyIteration, optimal_values
from fedrl.tabular.policies import deterministic
from fedrl_envs.gridworld import GridWorldEnv
from fedrl_envs.models import model_of

PLANNERS = ["value-iteration", "policy-iteration"]


def q_values(result):
    return fedrl.load_policy(result.directory).scorer.scores


@pytest.mark.parametrize("preset", ["scheduling-vi", "scheduling-pi"])
def test_the_planning_presets_find_the_reference_value(tmp_path, preset):
    result = fedrl.train(preset, tmp_path)
    assert result.optimal_value == pytest.approx(-121.138126071, abs=1e-8)
    assert result.value == pytest.approx(-121.138126071, abs=1e-8)
    assert result.error_bound <= 1e-8
    assert (result.stopped_by, result.iterations < 15) == ("tolerance", True)


@pytest.mark.parametrize("name", PLANNERS)
def test_a_planned_policy_and_its_csv_agree(tmp_path, name):
    result = fedrl.train(job("FrozenLake-v1", name), tmp_path)
    assert result.value == pytest.approx(0.542025932, abs=1e-6)
    with (tmp_path / "policy.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert float(rows[0]["value"]) == pytest.approx(0.542025932, abs=1e-6)
    policy = fedrl.load_policy(tmp_path)
    assert [int(row["action"]) for row in rows] == [policy.act(state) for state in range(16)]


@pytest.mark.parametrize("name", PLANNERS)
def test_a_tolerance_is_proved_or_the_run_fails(tmp_path, name):
    slow = job("fedrl/Scheduling-v0", name, gamma=0.9999)
    assert fedrl.train(slow, tmp_path / "met", overrides=["algorithm.tolerance=1e-6"]).error_bound <= 1e-6
    with pytest.raises(fedrl.RunError, match="cannot be proved"):
        fedrl.train(slow, tmp_path / "unmet", overrides=["algorithm.tolerance=1e-16"])
    assert result_of(tmp_path / "unmet")["status"] == "failed"


def test_resume_tightens_a_tolerance(tmp_path):
    loose = fedrl.train(job("fedrl/GridWorld-v0", "value-iteration", tolerance=10), tmp_path)
    tight = fedrl.resume(tmp_path, overrides=["algorithm.tolerance=1e-9"])
    assert tight.error_bound <= 1e-9 < loose.error_bound <= 10
    assert tight.gap <= 1e-9 < loose.loss_bound


@pytest.mark.parametrize("tolerance", [None, 1e-3])
def test_a_plan_is_scored_from_its_own_values_however_often_it_was_evaluated(
    tmp_path, monkeypatch, tolerance
):
    settings = job("fedrl/RandomMDP-v0", "value-iteration", {"states": 300}, gamma=0.999, tolerance=tolerance)
    often = fedrl.train(settings, tmp_path / "often", overrides=["evaluation.every=1"])
    steps, step = [], PolicyIteration.step
    monkeypatch.setattr(PolicyIteration, "step", lambda planner: steps.append(step(planner)))
    once = fedrl.train(settings, tmp_path / "once")
    assert len(steps) <= 2 < once.iterations
    assert (once.value, once.optimal_value) == (often.value, often.optimal_value)
    assert policy_bytes(tmp_path / "once") == policy_bytes(tmp_path / "often")


def csv_job(folder, rows, name, **algorithm):
    """From a, going to b is worth 0.1 + 0.99 * 100, and staying is worth 20."""
    path = folder / "model.csv"
    path.write_text("s,a,next,p,r\na,go,b,1,0.1\na,stay,a,1,0.2\nb,go,b,1,1\nb,back,a,1,0\n" + rows)
    return job("fedrl/Tabular-v0", name, {"path": str(path), "initial": "a"}, **algorithm)


PENALTIES = [
    "a,bad,a,1,-1e9",
    "pit,go,pit,1,-1e9",
    "pit,go,pit,1,-1e18\na,bad,pit,1,5",
    "pit,go,a,1,-1e30\nhole,go,hole,1,-1e90\nb,bad,hole,1,5",
]


@pytest.mark.parametrize("rows", PENALTIES)
@pytest.mark.parametrize("name", [*PLANNERS, "q-learning"])
def test_a_huge_penalty_does_not_spoil_the_plan(tmp_path, name, rows):
    budget = {} if name in PLANNERS else {"steps": 1e6}
    result = fedrl.train(csv_job(tmp_path, rows, name, **budget), tmp_path / "run")
    with (result.directory / "policy.csv").open(encoding="utf-8-sig") as file:
        a, b, *_ = csv.DictReader(file)
    assert (a["action"], b["action"]) == ("go", "go")
    assert float(a["value"]) == pytest.approx(99.1, rel=1e-9 if name in PLANNERS else 0.01)
    if name in PLANNERS:
        assert (result.value, result.optimal_value, result.gap) == pytest.approx((99.1, 99.1, 0))


@pytest.mark.parametrize("rows", ["", "pit,go,pit,1,-1e18"])
def test_the_gap_of_a_loose_plan_is_the_true_one(tmp_path, rows):
    result = fedrl.train(csv_job(tmp_path, rows, "policy-iteration", tolerance=1e30), tmp_path / "run")
    assert (result.value, result.optimal_value, result.gap) == pytest.approx((20, 99.1, 79.1))


@pytest.mark.parametrize("name", PLANNERS)
def test_the_default_tolerance_is_never_too_tight(tmp_path, name):
    result = fedrl.train(csv_job(tmp_path, "", name, gamma=1 - 1e-9), tmp_path / "run")
    assert (result.stopped_by, result.value) == ("rounding", pytest.approx(1e9))
    with pytest.raises(fedrl.RunError, match="cannot be proved"):
        fedrl.resume(tmp_path / "run", overrides=["algorithm.tolerance=1e-12"])


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", [*PLANNERS, "q-learning"])
def test_a_reward_that_would_overflow_is_refused(tmp_path, name):
    with pytest.raises(fedrl.InputError, match=r"magnitude 1e\+307"):
        fedrl.train(csv_job(tmp_path, "c,go,c,1,1e307", name), tmp_path / "run")


def test_a_plan_counts_the_terminal_states(tmp_path):
    settings = csv_job(tmp_path, "a,sell,sold,1,0\nb,quit,gone,1,0", "value-iteration")
    assert fedrl.train(settings, tmp_path / "run").terminal_states == 2


class Miserly(GridWorldEnv):
    def step(self, action):
        state, _, *rest = super().step(action)
        return state, -1.0, *rest


def test_an_overridden_step_is_learnt_from_and_never_planned_on(tmp_path, monkeypatch):
    monkeypatch.setitem(gym.registry, "Miserly-v0", EnvSpec("Miserly-v0", Miserly, max_episode_steps=4))
    with pytest.raises(fedrl.InputError, match="has none: Miserly overrides step"):
        fedrl.train(job("Miserly-v0", "policy-iteration"), tmp_path / "planned")
    learnt = fedrl.train(job("Miserly-v0", "q-learning", steps=100), tmp_path / "learnt")
    assert (learnt.eval_return, "value" in learnt) == (-4, False)


def corridor(folder, name, limit, **algorithm):
    """The only reward, 100, comes with the sixth step."""
    rows = "".join(f"{cell},on,{cell + 1},1,{100 * (cell == 5)}\n" for cell in range(6))
    (folder / "corridor.csv").write_text("s,a,next,p,r\n" + rows)
    args = {"path": str(folder / "corridor.csv"), "initial": 0, "max_episode_steps": limit}
    return job("fedrl/Tabular-v0", name, args, gamma=0.5, **algorithm)


@pytest.mark.parametrize("name", [*PLANNERS, "q-learning", "dqn"])
def test_a_reward_beyond_the_time_limit_is_not_passed_off_as_earned(tmp_path, name):
    budget = {} if name in PLANNERS else {"steps": 200}
    cut = fedrl.train(corridor(tmp_path, name, 5, **budget), tmp_path / "cut")
    assert (cut.value, cut.value_within_limit) == (pytest.approx(100 / 32), 0)
    assert "time limit" in (cut.directory / "report.html").read_text()
    assert "value_within_limit" not in fedrl.train(corridor(tmp_path, name, 6, **budget), tmp_path / "whole")


def test_seeds_that_the_time_limit_spares_count_in_its_mean():
    summary = summarise({0: {"value": 4.0}, 1: {"value": 8.0, "value_within_limit": 2.0}})
    assert summary["value_within_limit"] == 3
    assert "value_within_limit" not in summarise({0: {"value": 4.0}})


def test_planning_and_q_learning_import_no_ray(tmp_path):
    script = (
        "import fedrl, sys; fedrl.train('scheduling-pi');"
        "fedrl.train('scheduling-q', overrides=['algorithm.steps=100']); print('ray' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True, cwd=tmp_path) == "False\n"


@pytest.mark.parametrize("preset", ["scheduling-vi", "scheduling-q", "scheduling-federated"])
def test_a_model_that_cannot_fit_points_to_dqn(tmp_path, preset):
    with pytest.raises(fedrl.InputError, match="DQN can still train"):
        fedrl.train(preset, tmp_path, overrides=["env.args.users=12", *["agents=2"] * ("fed" in preset)])


@pytest.mark.parametrize("name", [*PLANNERS, "q-learning"])
def test_continuous_observations_are_refused(tmp_path, name):
    with pytest.raises(fedrl.InputError, match="DQN can still train"):
        fedrl.train(job("CartPole-v1", name), tmp_path)


def test_q_learning_gets_policy_and_values_right_where_few_steps_do_not(tmp_path):
    result = fedrl.train("scheduling-q", tmp_path / "long")
    assert result.baseline_gap_closed > 0.95
    model = model_of(gym.make("fedrl/Scheduling-v0"))
    learnt = np.where(model.mask, q_values(result), -np.inf).max(axis=1)
    assert learnt == pytest.approx(optimal_values(model, 0.99), rel=0.01)
    short = fedrl.train("scheduling-q", tmp_path / "short", overrides=["algorithm.steps=1e4"])
    assert short.baseline_gap_closed < 0.5


@pytest.mark.parametrize("change", ["algorithm.gamma=0.999", "env.args.users=3", "env.args.battery=4"])
def test_q_learning_on_a_model_beats_the_myopic_rule_beyond_the_preset(tmp_path, change):
    result = fedrl.train("scheduling-q", tmp_path, overrides=[change, "algorithm.steps=4e7"])
    assert result.baseline_gap_closed > 0.9


def test_the_default_budget_follows_the_model():
    assert [model_steps(pairs, 0.99) for pairs in (4, 472, 10**6)] == [10**7, 47 * 10**6, 3 * 10**8]
    assert model_steps(472, 0.998) == 24 * 10**7


def test_q_learning_through_step_learns_what_all_values_share(tmp_path, monkeypatch):
    # Without the offset, the often visited actions look the worst, and the values lag far behind.
    monkeypatch.setattr("fedrl.algorithms.tabular.q_learning.optional_model", lambda env: None)
    result = fedrl.train("scheduling-q", tmp_path, overrides=["algorithm.steps=5e4", "evaluation.every=0"])
    exact_evaluator = ExactEvaluator(model_of(gym.make("fedrl/Scheduling-v0")), 0.99)
    scores = q_values(result)
    assert np.median(scores.max(axis=1)) == pytest.approx(exact_evaluator.optimal_value, rel=0.1)
    policy = deterministic(scores.argmax(axis=1), exact_evaluator.mdp.mask)
    assert exact_evaluator.summary(exact_evaluator.value(policy), policy)["gap_closed"] > 0.7


@pytest.mark.parametrize(
    ("env", "args", "cause"),
    [
        ("fedrl/Scheduling-v0", {"users": 5}, "1,889,568 states x 32 actions .* at least 6,046,618"),
        ("fedrl/BitFlip-v0", {"bits": 5000}, r"about 10\^\d+ states"),
        ("fedrl/Banana-v0", {}, "real numbers"),
    ],
)
def test_a_hopeless_table_is_refused_in_a_few_words(tmp_path, env, args, cause):
    with pytest.raises(fedrl.InputError, match=f"{cause}.*DQN can still train") as refusal:
        fedrl.train(job(env, "q-learning", args), tmp_path)
    assert len(str(refusal.value)) < 200


def test_q_learning_ends_episodes_where_the_model_does(tmp_path):
    result = fedrl.train(job("FrozenLake-v1", "q-learning", steps=5e6), tmp_path)
    assert result.estimated_value == pytest.approx(0.542, abs=0.02)
    assert result.gap < 0.02


@pytest.mark.parametrize(("ends", "value"), [(False, 10), (True, 2.5)])
def test_a_time_limit_is_not_the_end(tmp_path, ends, value):
    # If every third step ends it, Q = 1 + 0.9 (2/3) Q.
    result = fedrl.train(
        job("support.probes:Constant-v0", "q-learning", {"ends": ends}, gamma=0.9, steps=2e4), tmp_path
    )
    assert q_values(result)[0, 0] == pytest.approx(value, rel=0.01)


@pytest.mark.parametrize(("masks", "expected"), [(True, [-3, -2]), (False, [48, 49])])
def test_a_masked_action_is_neither_taken_nor_bootstrapped(tmp_path, masks, expected):
    masked = job(
        "support.probes:Forbidden-v0", "q-learning", {"masks": masks}, gamma=0.5, steps=2e4, epsilon=1
    )
    assert q_values(fedrl.train(masked, tmp_path))[1, 1:] == pytest.approx(expected, abs=0.01)


def test_discrete_spaces_may_start_anywhere(tmp_path):
    assert (
        fedrl.train(job("support.probes:Echo-v0", "q-learning", gamma=0.5, steps=3000), tmp_path).eval_return
        == 10
    )
    assert [fedrl.load_policy(tmp_path).act(state) for state in (-1, 0, 1)] == [-1, 0, 1]


def test_q_learning_takes_tuple_and_dict_observations(tmp_path):
    fedrl.train(job("Blackjack-v1", "q-learning", steps=2e4), tmp_path / "cards")
    assert [fedrl.load_policy(tmp_path / "cards").act((total, 10, 0)) for total in (9, 20)] == [1, 0]
    assert (
        fedrl.train(
            job("fedrl/BitFlip-v0", "q-learning", {"bits": 3}, steps=1e4), tmp_path / "bits"
        ).success_rate
        == 1
    )


@pytest.mark.parametrize(("reward", "cause"), [("nan", "reward of nan"), ("-1e307", "past the limit")])
def test_an_impossible_reward_is_a_clear_error(tmp_path, reward, cause):
    with pytest.raises(fedrl.InputError, match=cause):
        fedrl.train(job("support.probes:Constant-v0", "q-learning", {"reward": reward}), tmp_path)


@pytest.mark.parametrize("env", ["FrozenLake-v1", "Blackjack-v1", "fedrl/BitFlip-v0"])
def test_q_learning_resumes_to_the_same_bits(tmp_path, env):
    settings = {**job(env, "q-learning", {"bits": 5} if "Bit" in env else {}), "evaluation": {"every": 1001}}
    fedrl.train(settings, tmp_path / "whole", overrides=["algorithm.steps=3003"])
    fedrl.train(settings, tmp_path / "part", overrides=["algorithm.steps=1001"])
    assert command("resume", tmp_path / "part", "algorithm.steps=3003").returncode == 0
    assert policy_bytes(tmp_path / "part") == policy_bytes(tmp_path / "whole")
    assert metrics(tmp_path / "part") == metrics(tmp_path / "whole")


def test_cells_with_different_costs_learn_one_scheduler(tmp_path):
    result = fedrl.train(
        "scheduling-federated", tmp_path, overrides=["resources.actors=0", "algorithm.rounds=200"]
    )
    assert result.baseline_gap_closed > 0.9
