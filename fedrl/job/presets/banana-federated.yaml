# Four collectors with different tastes in bananas learn one neural policy with Fast-FedPG.
env:
  id: fedrl/Banana-v0
agents:
  - {name: classic, args: {yellow_reward: 1, blue_reward: -1}}
  - {name: easy-going, args: {yellow_reward: 1, blue_reward: 0}}
  - {name: allergic, args: {yellow_reward: 1, blue_reward: -3}}
  - {name: contrary, args: {yellow_reward: 0.5, blue_reward: 1}}
algorithm:
  name: fast-fedpg
  gamma: 0.97
  horizon: 100
  batch_size: 16
  rounds: 200
