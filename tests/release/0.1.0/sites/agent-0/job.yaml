seed: 0
seeds: null
env:
  id: fedrl/RandomMDP-v0
  args:
    states: 4
    actions: 2
agents:
- name: agent-0
  args:
    task: 0
  weight: 1.0
  reward: null
  local_steps: null
algorithm:
  name: fast-fedpg
  gamma: 0.9
  hidden: null
  activation: relu
  module: null
  module_args: {}
  device: cpu
  rounds: 4
  local_steps: 10
  lr: null
  server_optimizer: sgd
  server_lr: 1.0
  server_momentum: 0.5
  gradient: sampled
  horizon: 44
  batch_size: 32
  baseline: true
  entropy: 0.0
  fraction: 1.0
  timeout: null
  quorum: 0.5
  personalize: 0
resources:
  actors: auto
  cpus: null
  gpus: null
  env_runners: 0
evaluation:
  every: null
  episodes: 10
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
