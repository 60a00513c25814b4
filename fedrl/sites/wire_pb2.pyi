from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Hello(_message.Message):
    __slots__ = ("protocol",)
    PROTOCOL_FIELD_NUMBER: _ClassVar[int]
    protocol: int
    def __init__(self, protocol: _Optional[int] = ...) -> None: ...

class Seat(_message.Message):
    __slots__ = ("name", "number", "wants_network", "wants_dynamics_digest")
    NAME_FIELD_NUMBER: _ClassVar[int]
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    WANTS_NETWORK_FIELD_NUMBER: _ClassVar[int]
    WANTS_DYNAMICS_DIGEST_FIELD_NUMBER: _ClassVar[int]
    name: str
    number: int
    wants_network: bool
    wants_dynamics_digest: bool
    def __init__(self, name: _Optional[str] = ..., number: _Optional[int] = ..., wants_network: _Optional[bool] = ..., wants_dynamics_digest: _Optional[bool] = ...) -> None: ...

class Part(_message.Message):
    __slots__ = ("path", "shape")
    PATH_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    path: _containers.RepeatedCompositeFieldContainer[Key]
    shape: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, path: _Optional[_Iterable[_Union[Key, _Mapping]]] = ..., shape: _Optional[_Iterable[int]] = ...) -> None: ...

class Key(_message.Message):
    __slots__ = ("name", "index")
    NAME_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    name: str
    index: int
    def __init__(self, name: _Optional[str] = ..., index: _Optional[int] = ...) -> None: ...

class Spaces(_message.Message):
    __slots__ = ("parts", "low", "high", "categorical", "dtype", "first_action", "actions", "valid_actions", "labels_digest", "dynamics_digest")
    PARTS_FIELD_NUMBER: _ClassVar[int]
    LOW_FIELD_NUMBER: _ClassVar[int]
    HIGH_FIELD_NUMBER: _ClassVar[int]
    CATEGORICAL_FIELD_NUMBER: _ClassVar[int]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    FIRST_ACTION_FIELD_NUMBER: _ClassVar[int]
    ACTIONS_FIELD_NUMBER: _ClassVar[int]
    VALID_ACTIONS_FIELD_NUMBER: _ClassVar[int]
    LABELS_DIGEST_FIELD_NUMBER: _ClassVar[int]
    DYNAMICS_DIGEST_FIELD_NUMBER: _ClassVar[int]
    parts: _containers.RepeatedCompositeFieldContainer[Part]
    low: _containers.RepeatedScalarFieldContainer[float]
    high: _containers.RepeatedScalarFieldContainer[float]
    categorical: _containers.RepeatedScalarFieldContainer[bool]
    dtype: str
    first_action: int
    actions: int
    valid_actions: bytes
    labels_digest: bytes
    dynamics_digest: bytes
    def __init__(self, parts: _Optional[_Iterable[_Union[Part, _Mapping]]] = ..., low: _Optional[_Iterable[float]] = ..., high: _Optional[_Iterable[float]] = ..., categorical: _Optional[_Iterable[bool]] = ..., dtype: _Optional[str] = ..., first_action: _Optional[int] = ..., actions: _Optional[int] = ..., valid_actions: _Optional[bytes] = ..., labels_digest: _Optional[bytes] = ..., dynamics_digest: _Optional[bytes] = ...) -> None: ...

class Session(_message.Message):
    __slots__ = ("id",)
    ID_FIELD_NUMBER: _ClassVar[int]
    id: int
    def __init__(self, id: _Optional[int] = ...) -> None: ...

class Answer(_message.Message):
    __slots__ = ("session", "task", "round", "vector", "env_steps")
    SESSION_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    ROUND_FIELD_NUMBER: _ClassVar[int]
    VECTOR_FIELD_NUMBER: _ClassVar[int]
    ENV_STEPS_FIELD_NUMBER: _ClassVar[int]
    session: int
    task: int
    round: int
    vector: bytes
    env_steps: int
    def __init__(self, session: _Optional[int] = ..., task: _Optional[int] = ..., round: _Optional[int] = ..., vector: _Optional[bytes] = ..., env_steps: _Optional[int] = ...) -> None: ...

class Settings(_message.Message):
    __slots__ = ("seed", "on_model", "shared_dynamics", "own_module", "hidden", "tanh", "gamma", "entropy", "exact", "horizon", "batch_size", "baseline", "local_steps", "own_local_steps", "personalize", "lr", "server_lr", "server_momentum", "server_optimizer", "network", "corrected", "rounds")
    class Optimizer(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        SGD: _ClassVar[Settings.Optimizer]
        MOMENTUM: _ClassVar[Settings.Optimizer]
        ADAM: _ClassVar[Settings.Optimizer]
    SGD: Settings.Optimizer
    MOMENTUM: Settings.Optimizer
    ADAM: Settings.Optimizer
    SEED_FIELD_NUMBER: _ClassVar[int]
    ON_MODEL_FIELD_NUMBER: _ClassVar[int]
    SHARED_DYNAMICS_FIELD_NUMBER: _ClassVar[int]
    OWN_MODULE_FIELD_NUMBER: _ClassVar[int]
    HIDDEN_FIELD_NUMBER: _ClassVar[int]
    TANH_FIELD_NUMBER: _ClassVar[int]
    GAMMA_FIELD_NUMBER: _ClassVar[int]
    ENTROPY_FIELD_NUMBER: _ClassVar[int]
    EXACT_FIELD_NUMBER: _ClassVar[int]
    HORIZON_FIELD_NUMBER: _ClassVar[int]
    BATCH_SIZE_FIELD_NUMBER: _ClassVar[int]
    BASELINE_FIELD_NUMBER: _ClassVar[int]
    LOCAL_STEPS_FIELD_NUMBER: _ClassVar[int]
    OWN_LOCAL_STEPS_FIELD_NUMBER: _ClassVar[int]
    PERSONALIZE_FIELD_NUMBER: _ClassVar[int]
    LR_FIELD_NUMBER: _ClassVar[int]
    SERVER_LR_FIELD_NUMBER: _ClassVar[int]
    SERVER_MOMENTUM_FIELD_NUMBER: _ClassVar[int]
    SERVER_OPTIMIZER_FIELD_NUMBER: _ClassVar[int]
    NETWORK_FIELD_NUMBER: _ClassVar[int]
    CORRECTED_FIELD_NUMBER: _ClassVar[int]
    ROUNDS_FIELD_NUMBER: _ClassVar[int]
    seed: int
    on_model: bool
    shared_dynamics: bool
    own_module: bool
    hidden: _containers.RepeatedScalarFieldContainer[int]
    tanh: bool
    gamma: float
    entropy: float
    exact: bool
    horizon: int
    batch_size: int
    baseline: bool
    local_steps: int
    own_local_steps: int
    personalize: int
    lr: float
    server_lr: float
    server_momentum: float
    server_optimizer: Settings.Optimizer
    network: bool
    corrected: bool
    rounds: int
    def __init__(self, seed: _Optional[int] = ..., on_model: _Optional[bool] = ..., shared_dynamics: _Optional[bool] = ..., own_module: _Optional[bool] = ..., hidden: _Optional[_Iterable[int]] = ..., tanh: _Optional[bool] = ..., gamma: _Optional[float] = ..., entropy: _Optional[float] = ..., exact: _Optional[bool] = ..., horizon: _Optional[int] = ..., batch_size: _Optional[int] = ..., baseline: _Optional[bool] = ..., local_steps: _Optional[int] = ..., own_local_steps: _Optional[int] = ..., personalize: _Optional[int] = ..., lr: _Optional[float] = ..., server_lr: _Optional[float] = ..., server_momentum: _Optional[float] = ..., server_optimizer: _Optional[_Union[Settings.Optimizer, str]] = ..., network: _Optional[bool] = ..., corrected: _Optional[bool] = ..., rounds: _Optional[int] = ...) -> None: ...

class Task(_message.Message):
    __slots__ = ("kind", "id", "round", "parameters", "lr", "lrs", "mean_anchor", "first_episode", "episodes", "settings")
    class Kind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        WAIT: _ClassVar[Task.Kind]
        ANCHOR: _ClassVar[Task.Kind]
        UPDATE: _ClassVar[Task.Kind]
        SCORE: _ClassVar[Task.Kind]
        KEEP: _ClassVar[Task.Kind]
        LEAVE: _ClassVar[Task.Kind]
    WAIT: Task.Kind
    ANCHOR: Task.Kind
    UPDATE: Task.Kind
    SCORE: Task.Kind
    KEEP: Task.Kind
    LEAVE: Task.Kind
    KIND_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    ROUND_FIELD_NUMBER: _ClassVar[int]
    PARAMETERS_FIELD_NUMBER: _ClassVar[int]
    LR_FIELD_NUMBER: _ClassVar[int]
    LRS_FIELD_NUMBER: _ClassVar[int]
    MEAN_ANCHOR_FIELD_NUMBER: _ClassVar[int]
    FIRST_EPISODE_FIELD_NUMBER: _ClassVar[int]
    EPISODES_FIELD_NUMBER: _ClassVar[int]
    SETTINGS_FIELD_NUMBER: _ClassVar[int]
    kind: Task.Kind
    id: int
    round: int
    parameters: bytes
    lr: float
    lrs: bytes
    mean_anchor: bytes
    first_episode: int
    episodes: int
    settings: Settings
    def __init__(self, kind: _Optional[_Union[Task.Kind, str]] = ..., id: _Optional[int] = ..., round: _Optional[int] = ..., parameters: _Optional[bytes] = ..., lr: _Optional[float] = ..., lrs: _Optional[bytes] = ..., mean_anchor: _Optional[bytes] = ..., first_episode: _Optional[int] = ..., episodes: _Optional[int] = ..., settings: _Optional[_Union[Settings, _Mapping]] = ...) -> None: ...
