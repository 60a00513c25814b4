# Four agents with different rewards and dynamics learn one policy with the strategy in fedsvrpg.py.
env:
  id: fedrl/RandomMDP-v0
  args: {reward_heterogeneity: 1, dynamics_heterogeneity: 0.3}
agents: 4
algorithm:
  name: fedsvrpg:FedSVRPGM
  gamma: 0.9
  rounds: 100
  lr: 0.1
  beta: 0.2
