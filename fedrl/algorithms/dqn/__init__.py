"""DQN: replay, hindsight, the TD rule and the learner. Only `trainer` knows of RLlib."""
