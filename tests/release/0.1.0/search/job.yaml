seeds: 3
env:
  id: fedrl/RandomMDP-v0
  args:
    states: 4
    actions: 2
agents: 2
algorithm:
  name: fast-fedpg
  gamma: 0.9
  rounds: 4
resources:
  actors: 0
evaluation:
  every: 2
  episodes: 2
search:
  algorithm.lr:
    range:
    - 0.1
    - 1.0
tune:
  trials: 2
  stages: 2
code: /elsewhere
