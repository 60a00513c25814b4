"""What all algorithms stand on: spaces, envs, input scaling, evaluation and the policy file."""
