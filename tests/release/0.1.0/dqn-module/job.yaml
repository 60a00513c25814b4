seed: 0
seeds: null
env:
  id: CartPole-v1
  args: {}
agents: null
algorithm:
  name: dqn
  gamma: 0.99
  hidden: null
  activation: relu
  module: support.released:Line
  module_args: {}
  device: cpu
  steps: 60
  episodes: null
  lr: 0.002
  lr_decay: 0.02
  lr_steps: 60
  batch_size: 8
  train_every: 2
  updates: 1
  learning_starts: 20
  buffer_size: 64
  epsilon:
    start: 1.0
    end: 0.05
    unit: step
    over: 12
    factor: null
  double: true
  dueling: true
  n_step: 3
  loss: huber
  max_grad_norm: 0.0
  target_every: 100
  tau: 1.0
  prioritized: false
  priority_alpha: 0.6
  priority_beta: 0.4
  her: null
  her_goals: 4
  scale_inputs: true
  scale_rewards: true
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
