# The banana collector, with hits weighted by nearness, tuned to reach a 100-episode mean of +13 early.
env:
  id: fedrl/Banana-v0
  args: {nearness: true}
algorithm:
  name: dqn
  steps: 180_000
  # Returns are noisy here. A larger network, more updates or scaled inputs all learn more slowly.
  hidden: [32, 32]
  train_every: 4
  scale_inputs: false
  scale_rewards: false
  batch_size: 128
  lr: 7e-4
  lr_decay: 0
  gamma: 0.99
  n_step: 3
  loss: mse
  double: true
  dueling: true
  target_every: 1
  tau: 0.02
  buffer_size: 200_000
  learning_starts: 1000
  epsilon: {end: 0.02, over: 4000}
evaluation: {every: 18_000, episodes: 50, final_episodes: 100}
