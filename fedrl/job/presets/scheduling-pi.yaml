# The optimal wireless scheduler, by policy iteration.
env:
  id: fedrl/Scheduling-v0
algorithm:
  name: policy-iteration
  gamma: 0.99
  tolerance: 1e-8
