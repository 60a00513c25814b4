# CartPole by textbook DQN: a small network, no target network, and -1 for a fall.
env:
  id: fedrl/CartPole-v0
  args: {fall_reward: -1}
algorithm:
  name: dqn
  episodes: 300
  steps: 150_000
  hidden: [24, 24]
  activation: relu
  loss: mse
  batch_size: 32
  gamma: 0.95
  lr: 1e-3
  buffer_size: 150_300
  learning_starts: 32
  train_every: 1
  updates: 1
  target_every: 0
  epsilon: {start: 1, end: 0.01, unit: update, factor: 0.995}
  lr_decay: 1
  double: false
  dueling: false
  n_step: 1
  prioritized: false
  max_grad_norm: 0
  scale_inputs: false
  scale_rewards: false
evaluation: {every: 2500, episodes: 10, final_episodes: 100}
