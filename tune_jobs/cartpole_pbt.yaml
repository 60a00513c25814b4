# Population-based training of DQN's learning rate and return length on CartPole.
env: {id: CartPole-v1}
algorithm: {name: dqn, steps: 30_000, hidden: [64, 64], batch_size: 64, lr_decay: 1}
search:
  algorithm.lr: {range: [1e-5, 1e-2], log: true}
  algorithm.n_step: {choice: [1, 3, 5, 10]}
tune: {scheduler: pbt, trials: 6}
seeds: 1
