# Four cells that weigh loss and energy differently learn one wireless scheduler with Fast-FedPG.
env:
  id: fedrl/Scheduling-v0
agents:
  - {name: first-user, args: {loss_weights: [3, 1]}}
  - {name: second-user, args: {loss_weights: [1, 2]}}
  - {name: thrifty, args: {energy_cost: 1.5}}
  - {name: balanced, args: {energy_cost: 0.2}}
algorithm:
  name: fast-fedpg
  gamma: 0.99
  rounds: 600
  local_steps: 5
  # The best actions lead by little, and a cell forgets its state in a few slots: many short rollouts.
  batch_size: 512
  horizon: 40
