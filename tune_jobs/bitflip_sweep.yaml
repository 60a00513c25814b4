# Success against length, for DQN with the goal hidden, with the goal shown, and with hindsight.
extends: bitflip-her
algorithm: {steps: 1_000_000}
search:
  method:
    cases:
      plain: {env.args.show_goal: false, algorithm.her: null}
      goal: {algorithm.her: null}
      hindsight: {algorithm.her: future}
  env.args.bits: [2, 5, 8, 10, 12, 15, 20, 30, 40, 50]
tune: {metric: success_rate}
seeds: 3
