# Banana's exploration schedule, by Optuna, with ASHA to stop the poor ones.
extends: banana-classic
algorithm: {steps: 150_000}
evaluation: {every: 15_000}
search:
  algorithm.epsilon.start: {range: [0.1, 1.0]}
  algorithm.epsilon.factor: {range: [0.9, 0.999]}
  algorithm.epsilon.end: {range: [0.001, 0.1], log: true}
tune: {method: optuna, scheduler: asha, trials: 24, objective: area, metric: mean_return}
seeds: 2
