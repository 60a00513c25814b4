# Fast-FedPG's step size against its local steps. Where their product is too large, it oscillates.
extends: demo
algorithm: {rounds: 100}
search:
  algorithm.lr: [0.03, 0.1, 0.3, 1, 3]
  algorithm.local_steps: [1, 5, 20]
tune: {metric: gap}
