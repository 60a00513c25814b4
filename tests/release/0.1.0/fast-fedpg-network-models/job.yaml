seed: 0
seeds: null
env:
  id: fedrl/RandomMDP-v0
  args:
    states: 4
    actions: 2
agents: 2
algorithm:
  name: fast-fedpg
  gamma: 0.9
  hidden:
  - 4
  activation: relu
  module: null
  module_args: {}
  device: cpu
  rounds: 2
  local_steps: 2
  lr: null
  server_optimizer: adam
  server_lr: 0.01
  server_momentum: 0.5
  gradient: sampled
  horizon: 20
  batch_size: 2
  baseline: true
  entropy: 0.0
  fraction: 1.0
  timeout: null
  quorum: 0.5
  personalize: 0
resources:
  actors: 0
  cpus: null
  gpus: null
  env_runners: 0
evaluation:
  every: 2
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
