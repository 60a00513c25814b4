# CartPole, solved by DQN in seconds.
env:
  id: CartPole-v1
algorithm:
  name: dqn
  steps: 200_000
  hidden: [64, 64]
  batch_size: 128
  lr: 4e-3
  n_step: 10
  loss: mse
  double: true
  dueling: true
  train_every: 4
  target_every: 20
  buffer_size: 100_000
  learning_starts: 500
  epsilon: {end: 0.2, over: 3000}
# Fewer episodes would now and then pass a policy that still falls.
evaluation: {every: 2000, episodes: 50, final_episodes: 100}
stop: {eval_return: 500}
