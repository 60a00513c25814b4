# The optimal wireless scheduler, by value iteration.
env:
  id: fedrl/Scheduling-v0
algorithm:
  name: value-iteration
  gamma: 0.99
  tolerance: 1e-8
