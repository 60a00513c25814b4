# Success against length for the three rewards, with the goal shown and no hindsight.
extends: bitflip-her
algorithm: {steps: 500_000, her: null}
search:
  env.args.reward: [binary, euclidean, stepwise]
  env.args.bits: [5, 10, 15, 20, 30, 50]
tune: {metric: success_rate}
seeds: 3
