# Success against length, for DQN with the goal hidden, with the goal shown, and with hindsight.
# Without hindsight, a learner has to follow its own policy and needs a shorter horizon.
extends: bitflip-her
algorithm: {steps: 600_000}
evaluation: {episodes: 200, final_episodes: 1000}
search:
  method:
    cases:
      plain: {env.args.show_goal: false, algorithm.her: null, algorithm.her_goals: 4, algorithm.epsilon: 0.2, algorithm.gamma: 0.9}
      goal: {algorithm.her: null, algorithm.her_goals: 4, algorithm.epsilon: 0.2, algorithm.gamma: 0.9}
      hindsight: {algorithm.her: future}
  env.args.bits: [4, 8, 12, 20, 35, 50]
tune: {metric: success_rate}
