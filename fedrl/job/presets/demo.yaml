# Eight agents with different goals on one grid learn one policy with Fast-FedPG.
env:
  id: fedrl/GridWorld-v0
agents: 8
algorithm:
  name: fast-fedpg
  gamma: 0.95
