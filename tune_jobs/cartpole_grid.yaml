# Textbook DQN on CartPole, over the discount and the learning rate: 300 episodes each.
extends: cartpole-classic
search:
  algorithm.gamma: [0.95, 0.85, 0.75]
  algorithm.lr: [0.01, 0.001, 0.0001]
seeds: 5
