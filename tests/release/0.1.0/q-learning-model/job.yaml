seed: 0
seeds: null
env:
  id: fedrl/RandomMDP-v0
  args:
    states: 4
    actions: 2
agents: null
algorithm:
  name: q-learning
  gamma: 0.99
  steps: 60
  lr: null
  epsilon: 0.5
resources:
  actors: 0
  cpus: null
  gpus: null
  env_runners: 0
evaluation:
  every: 30
  episodes: 2
  final_episodes: null
checkpoint:
  every: null
  seconds: null
stop:
  gap: null
  eval_return: null
  success_rate: null
  train_return: null
  seconds: null
search: null
tune:
  method: null
  scheduler: null
  trials: null
  seconds: null
  objective: final
  metric: null
  threshold: null
  stages: 10
  parallel: null
code: /elsewhere
format: 1
