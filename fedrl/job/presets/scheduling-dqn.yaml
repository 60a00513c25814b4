# A wireless scheduler learnt by DQN, scored exactly against the optimum.
env:
  id: fedrl/Scheduling-v0
algorithm:
  name: dqn
  steps: 300_000
  hidden: [64, 64]
  batch_size: 128
  lr: 1e-3
  lr_decay: 0  # the best actions lead by little, so the noise of the updates has to die away
  n_step: 1
  loss: mse
  double: true
  dueling: true
  scale_rewards: false
  train_every: 4
  target_every: 50
  buffer_size: 310_000
  epsilon: 0.5
