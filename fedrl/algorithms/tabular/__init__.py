"""Planning and Q-learning as Trainers."""
