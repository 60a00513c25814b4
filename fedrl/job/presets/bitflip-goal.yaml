# BitFlip by plain DQN that sees the goal, but has no hindsight.
# env.args.reward may be binary, euclidean or stepwise.
env:
  id: fedrl/BitFlip-v0
  args: {bits: 8, reward: binary, show_goal: true}
algorithm:
  name: dqn
  episodes: 30_000
  steps: 1_500_000
  hidden: [256, 128]
  activation: relu
  loss: mse
  batch_size: 64
  gamma: 0.9
  lr: 1e-3
  buffer_size: 10_000
  learning_starts: 64
  train_every: 1
  updates: 1
  target_every: 50
  tau: 1
  epsilon: {start: 0.9, end: 0.1, unit: update, over: 80_000}  # 1e-5 an update
  her: null
  lr_decay: 1
  double: false
  dueling: false
  n_step: 1
  prioritized: false
  max_grad_norm: 0
  scale_inputs: false
  scale_rewards: false
evaluation: {every: 10_000, episodes: 200, final_episodes: 1000}
