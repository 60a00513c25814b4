# DQN on the wireless scheduler, ranked by the exact gap to the optimum, averaged over training.
extends: scheduling-dqn
search:
  algorithm.lr: {range: [1e-4, 1e-2], log: true}
  algorithm.hidden: {choice: [[32], [64, 64], [128, 128]]}
  algorithm.target_every: {range: [10, 1000], log: true, integer: true}
tune: {trials: 12, objective: area, metric: gap}
