"""The failures that fedrl explains to its user, each with its own exit status."""


class InputError(ValueError):
    """The job, a file or an argument is wrong (exit status 2)."""


class NotFiniteError(InputError):
    """An env gave a reward or an observation that no learner can use."""


class RunError(RuntimeError):
    """The input was valid, but the run could not finish (exit status 1)."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped the run, and it can be resumed (exit status 130)."""
