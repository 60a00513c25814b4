"""`fedrl eval`, and the trust that someone else's run needs."""

import json
from itertools import count

import numpy as np
import pytest
from PIL import Image
from scipy import stats
from support.jobs import bandit_job, command, federation, job, random_job, write_job

import fedrl
from fedrl.results import video
from fedrl.results.intervals import mean_interval, rate_interval
from fedrl.results.player import is_stuck
from fedrl_envs.gridworld import GridWorldEnv


def test_intervals_agree_with_scipy():
    a, b = np.random.default_rng(0).normal(size=(2, 9)) * [[1], [5]]
    assert mean_interval([a], [1])[1] == pytest.approx(stats.ttest_1samp(a, 0).confidence_interval())
    welch = stats.ttest_ind(0.25 * a, -0.75 * b, equal_var=False).confidence_interval()
    assert mean_interval([a, b], [0.25, 0.75])[1] == pytest.approx(welch)
    for hits in (0, 3, 20):
        exact = stats.binomtest(hits, 20).proportion_ci()
        assert rate_interval([np.arange(20) < hits], [1])[1] == pytest.approx(exact)


def test_only_a_loop_that_gains_nothing_is_stuck():
    wobble, walk = [np.array([step % 2]) for step in range(50)], [np.array([step]) for step in range(50)]
    assert is_stuck(wobble, [0] * 50)
    assert not is_stuck(walk, [0] * 50)
    assert not is_stuck(wobble, [0] * 49 + [1])


def test_the_interval_holds_the_exact_chance_and_changed_arguments_count(tmp_path):
    fedrl.train(job("FrozenLake-v1", "value-iteration"), tmp_path)
    scores = fedrl.evaluate(tmp_path, overrides=["env.args.max_episode_steps=5000"], episodes=1000)
    low, high = scores["eval_return_interval"]
    assert low < 14 / 17 < high < low + 0.06  # the known chance that this policy ever reaches the goal
    assert fedrl.evaluate(tmp_path, overrides=["env.args.max_episode_steps=5"])["eval_return"] == 0
    first, again, other = (fedrl.evaluate(tmp_path, episodes=10, seed=seed) for seed in (0, 0, 1))
    assert first == again != other
    for override, message in (
        ("env.args.map_name=8x8", "This env has .*0 to 63.* but the policy has .*0 to 15"),
        ("algorithm.gamma=0", "no effect"),
    ):
        with pytest.raises(fedrl.InputError, match=message):
            fedrl.evaluate(tmp_path, overrides=[override])


def test_each_agent_is_scored_on_its_own_reward(tmp_path):
    run = fedrl.train(
        bandit_job(tmp_path, [(1, 0), (2, 3)], [3, 1], gamma=0.5, rounds=5, personalize=50), tmp_path / "run"
    )
    scores = fedrl.evaluate(run.directory, episodes=2)
    assert ([row["eval_return"] for row in scores["agents"]], scores["eval_return"]) == ([200, 400], 250)
    assert (
        json.loads(command("eval", run.directory, "--agent", "1", "--episodes", "1", "--json").stdout)[
            "eval_return"
        ]
        == 600
    )


def test_a_greedy_banana_policy_gets_stuck_and_epsilon_frees_it(tmp_path):
    fedrl.train(
        job("fedrl/Banana-v0", "dqn", steps=1500, hidden=[16]),
        tmp_path / "run",
        overrides=["evaluation.every=0"],
    )
    short = "env.args.max_episode_steps=100"
    greedy = command("eval", tmp_path / "run", short, "--episodes", "10", "--video", tmp_path / "play.gif")
    assert "--epsilon" in greedy.stdout
    assert greedy.stderr == ""
    assert fedrl.evaluate(tmp_path / "run", episodes=10, epsilon=0.5)["stuck_rate"] == 0
    with Image.open(tmp_path / "play.gif") as film:
        assert film.n_frames > 1


def test_a_video_has_a_frame_for_each_state_up_to_its_limit(tmp_path, monkeypatch):
    fedrl.train(job("fedrl/GridWorld-v0", "policy-iteration"), tmp_path)
    shades = count()  # a GIF merges frames that are alike
    monkeypatch.setattr(GridWorldEnv, "render", lambda env: np.full((2, 2, 3), next(shades), np.uint8))
    monkeypatch.setattr(video, "_MOST_FRAMES", 6)
    for steps, frames in ((3, 4), (50, 6)):
        limit = [f"env.args.max_episode_steps={steps}"]
        fedrl.evaluate(tmp_path, overrides=limit, episodes=1, video=tmp_path / "play.gif")
        with Image.open(tmp_path / "play.gif") as film:
            assert film.n_frames == frames


def test_someone_elses_run_imports_nothing_until_it_is_trusted(tmp_path):
    (tmp_path / "theirs.py").write_text(
        "import gymnasium, pathlib\npathlib.Path(__file__).with_name('imported').touch()\n"
        "gymnasium.register('Foo-v0', 'fedrl_envs.random_mdp:RandomMDPEnv', max_episode_steps=3)\n"
    )
    file = write_job(tmp_path, {**random_job(2, rounds=2), "env": {"id": "theirs:Foo-v0"}})
    assert command("train", file, "--out", tmp_path / "run").returncode == 0
    (tmp_path / "imported").unlink()
    refused = command("eval", tmp_path / "run")
    assert (refused.returncode, "theirs" in refused.stderr, "--trust" in refused.stderr) == (2, True, True)
    assert command("export", tmp_path / "run").returncode == 0
    fedrl.load_policy(tmp_path / "run")
    assert not (tmp_path / "imported").exists()
    assert command("eval", tmp_path / "run", "--trust").returncode == 0
    assert (tmp_path / "imported").exists()


def test_nothing_is_written_through_a_link_in_someone_elses_run(tmp_path):
    run, mine = fedrl.train(random_job(2, rounds=2), tmp_path / "run").directory, tmp_path / "mine"
    mine.write_text("mine")
    (run / ".report.html.draft").symlink_to(mine)
    fedrl.report(run)
    (run / "metrics.jsonl").unlink()
    (run / "metrics.jsonl").symlink_to(mine)
    with pytest.raises(fedrl.InputError, match="is a link"):
        fedrl.resume(run, overrides=["algorithm.rounds=4"])
    assert mine.read_text() == "mine"


def test_an_override_that_an_agent_would_hide_and_a_video_with_no_pictures_are_refused(tmp_path):
    settings = federation("support.probes:Constant-v0", [{"args": {"reward": -1}}], rounds=1)
    run = fedrl.train(settings, tmp_path / "run").directory
    with pytest.raises(fedrl.InputError, match=r"agents\.0\.args\.reward"):
        fedrl.evaluate(run, overrides=["env.args.reward=2"], trust=True)
    with pytest.raises(fedrl.InputError, match="cannot draw itself"):
        fedrl.evaluate(run, video=tmp_path / "a.gif", trust=True)
    assert fedrl.evaluate(run, overrides=["env.args.max_episode_steps=99"], trust=True)["stuck_rate"] == 0
