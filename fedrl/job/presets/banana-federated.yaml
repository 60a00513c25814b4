# Four collectors with different tastes in bananas learn one neural policy with Fast-FedPG.
env:
  id: fedrl/Banana-v0
  args: {nearness: true}
agents:
  - {name: classic, args: {yellow_reward: 1, blue_reward: -1}}
  - {name: easy-going, args: {yellow_reward: 1, blue_reward: 0}}
  - {name: allergic, args: {yellow_reward: 1, blue_reward: -3}}
  - {name: contrary, args: {yellow_reward: 0.5, blue_reward: 1}}
algorithm:
  name: fast-fedpg
  # A banana is a few steps away, and one is much like the next: many short rollouts.
  gamma: 0.97
  horizon: 100
  batch_size: 32
  rounds: 60
evaluation: {every: 10, final_episodes: 50}
