from google.protobuf.internal import containers as _containers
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

class Invitation(_message.Message):
    __slots__ = ("name", "number", "wants_network", "wants_dynamics_digest", "run")
    NAME_FIELD_NUMBER: _ClassVar[int]
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    WANTS_NETWORK_FIELD_NUMBER: _ClassVar[int]
    WANTS_DYNAMICS_DIGEST_FIELD_NUMBER: _ClassVar[int]
    RUN_FIELD_NUMBER: _ClassVar[int]
    name: str
    number: int
    wants_network: bool
    wants_dynamics_digest: bool
    run: int
    def __init__(self, name: _Optional[str] = ..., number: _Optional[int] = ..., wants_network: _Optional[bool] = ..., wants_dynamics_digest: _Optional[bool] = ..., run: _Optional[int] = ...) -> None: ...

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

class Introduction(_message.Message):
    __slots__ = ("parts", "low", "high", "categorical", "dtype", "first_action", "actions", "valid_actions", "labels_digest", "dynamics_digest", "mask_key", "changed", "run", "changed_sites")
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
    MASK_KEY_FIELD_NUMBER: _ClassVar[int]
    CHANGED_FIELD_NUMBER: _ClassVar[int]
    RUN_FIELD_NUMBER: _ClassVar[int]
    CHANGED_SITES_FIELD_NUMBER: _ClassVar[int]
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
    mask_key: str
    changed: bool
    run: int
    changed_sites: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, parts: _Optional[_Iterable[_Union[Part, _Mapping]]] = ..., low: _Optional[_Iterable[float]] = ..., high: _Optional[_Iterable[float]] = ..., categorical: _Optional[_Iterable[bool]] = ..., dtype: _Optional[str] = ..., first_action: _Optional[int] = ..., actions: _Optional[int] = ..., valid_actions: _Optional[bytes] = ..., labels_digest: _Optional[bytes] = ..., dynamics_digest: _Optional[bytes] = ..., mask_key: _Optional[str] = ..., changed: _Optional[bool] = ..., run: _Optional[int] = ..., changed_sites: _Optional[_Iterable[str]] = ...) -> None: ...

class Session(_message.Message):
    __slots__ = ("id",)
    ID_FIELD_NUMBER: _ClassVar[int]
    id: int
    def __init__(self, id: _Optional[int] = ...) -> None: ...

class Task(_message.Message):
    __slots__ = ("id", "method", "round", "arrays", "leave", "briefing")
    ID_FIELD_NUMBER: _ClassVar[int]
    METHOD_FIELD_NUMBER: _ClassVar[int]
    ROUND_FIELD_NUMBER: _ClassVar[int]
    ARRAYS_FIELD_NUMBER: _ClassVar[int]
    LEAVE_FIELD_NUMBER: _ClassVar[int]
    BRIEFING_FIELD_NUMBER: _ClassVar[int]
    id: int
    method: str
    round: int
    arrays: bytes
    leave: bool
    briefing: str
    def __init__(self, id: _Optional[int] = ..., method: _Optional[str] = ..., round: _Optional[int] = ..., arrays: _Optional[bytes] = ..., leave: _Optional[bool] = ..., briefing: _Optional[str] = ...) -> None: ...

class Answer(_message.Message):
    __slots__ = ("session", "task", "round", "arrays", "env_steps", "lost")
    SESSION_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    ROUND_FIELD_NUMBER: _ClassVar[int]
    ARRAYS_FIELD_NUMBER: _ClassVar[int]
    ENV_STEPS_FIELD_NUMBER: _ClassVar[int]
    LOST_FIELD_NUMBER: _ClassVar[int]
    session: int
    task: int
    round: int
    arrays: bytes
    env_steps: int
    lost: bool
    def __init__(self, session: _Optional[int] = ..., task: _Optional[int] = ..., round: _Optional[int] = ..., arrays: _Optional[bytes] = ..., env_steps: _Optional[int] = ..., lost: _Optional[bool] = ...) -> None: ...
