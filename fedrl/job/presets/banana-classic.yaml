# The banana collector by plain DQN, until a 100-episode mean of +13.
env:
  id: fedrl/Banana-v0
algorithm:
  name: dqn
  episodes: 1000
  steps: 300_000
  hidden: [64, 64]
  activation: relu
  loss: mse
  batch_size: 128
  gamma: 0.99
  lr: 1e-4
  buffer_size: 1_000_000
  learning_starts: 128
  train_every: 2
  updates: 1
  target_every: 1
  tau: 1e-3
  epsilon: {start: 0.5, end: 0.01, unit: episode, factor: 0.98}
  lr_decay: 1
  double: false
  dueling: false
  n_step: 1
  prioritized: false
  max_grad_norm: 0
  scale_inputs: false
  scale_rewards: false
evaluation: {every: 15_000, episodes: 10, final_episodes: 100}
stop: {train_return: 13}
