"""Which trainer a job gets. Each is imported only when it is needed."""

from fedrl.algorithms.dqn.settings import DQNSettings
from fedrl.algorithms.dqn.stock_settings import StockDQNSettings
from fedrl.algorithms.federated.settings import StrategySettings
from fedrl.algorithms.registry import strategy_class
from fedrl.algorithms.tabular.settings import PlanningSettings, QLearningSettings
from fedrl.core.trainer import Trainer
from fedrl.job.schema import Job


def trainer_for(job: Job) -> Trainer:
    match settings := job.algorithm:
        case StockDQNSettings():
            from fedrl.rllib.stock_trainer import StockTrainer

            return StockTrainer(settings, job)
        case DQNSettings() if job.resources.env_runners:
            from fedrl.rllib.trainer import RemoteDQNTrainer

            return RemoteDQNTrainer(settings, job)
        case DQNSettings():
            from fedrl.algorithms.dqn.trainer import DQNTrainer

            return DQNTrainer(settings, job)
        case PlanningSettings():
            from fedrl.algorithms.tabular.planning import PlanningTrainer

            return PlanningTrainer(settings, job)
        case QLearningSettings():
            from fedrl.algorithms.tabular.q_learning import q_learning_trainer

            return q_learning_trainer(settings, job)
    from fedrl.algorithms.federated.local_trainer import LocalTrainer
    from fedrl.algorithms.federated.placement import Placement
    from fedrl.algorithms.federated.trainer import FederatedTrainer

    assert isinstance(settings, StrategySettings)
    strategy = strategy_class(settings.name, job.code)
    return (FederatedTrainer if strategy.shared else LocalTrainer)(
        strategy, settings, job, Placement(settings, job)
    )
