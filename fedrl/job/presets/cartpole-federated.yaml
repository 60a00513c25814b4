# Four agents want the cart in different places, and learn one neural policy with Fast-FedPG.
env:
  id: fedrl/CartPole-v0
agents:
  - {name: far-left, args: {target_x: -1.0}}
  - {name: centre, args: {target_x: 0.0}}
  - {name: right, args: {target_x: 1.0}}
  - {name: far-right, args: {target_x: 1.5}}
algorithm:
  name: fast-fedpg
  rounds: 60
  personalize: 20
