# A wireless scheduler learnt by Q-learning, scored exactly against the optimum.
env:
  id: fedrl/Scheduling-v0
algorithm:
  name: q-learning
  gamma: 0.99
