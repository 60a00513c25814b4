# BitFlip with hindsight replay. Set env.args.bits to anything up to 50.
env:
  id: fedrl/BitFlip-v0
  args: {bits: 50}
algorithm:
  name: dqn
  steps: 1_000_000
  her: future
  her_goals: 20
  # Far goals are the hard ones. Random walks reach them, and a gamma near 1 keeps their actions apart.
  epsilon: 1
  gamma: 0.999
  hidden: [256]
  batch_size: 128
  lr: 5e-4
  lr_decay: 1
  loss: mse
  n_step: 1
  double: false
  dueling: false
  scale_inputs: true
  scale_rewards: false
  train_every: 10
  target_every: 5
  buffer_size: 100_000
evaluation: {every: 50_000, episodes: 1000}
stop: {success_rate: 0.999}
