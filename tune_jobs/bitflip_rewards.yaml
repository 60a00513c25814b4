# Success against length for the three rewards, with the goal shown and no hindsight.
extends: bitflip-her
algorithm: {steps: 200_000, her: null, her_goals: 4, epsilon: 0.2, gamma: 0.9}
evaluation: {episodes: 200, final_episodes: 1000}
search:
  env.args.reward: [binary, euclidean, stepwise]
  env.args.bits: [4, 8, 12, 20, 35, 50]
tune: {metric: success_rate}
