"""A policy as an ONNX graph, from the env's own observations to its actions."""

import math
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from fedrl import __version__
from fedrl.core.features import Features
from fedrl.core.policy import Policy, Table
from fedrl.core.saved import Perceptron, SavedModule
from fedrl.core.spaces import MASK_KEY, Layout
from fedrl.silence import silenced

OPSET = 18
_IR_VERSION = 10


def inputs_of(layout: Layout) -> list[tuple[str, list[int], Any]]:
    """Each array of an observation: its name, its shape, and int64 if it holds names, else float32."""
    starts = np.cumsum([0, *map(math.prod, layout.shapes)])
    return [
        (
            ".".join(map(str, ["observation", *path])),
            shape,
            np.int64 if layout.categorical[start] else np.float32,
        )
        for path, shape, start in zip(layout.paths, layout.shapes, starts, strict=False)
    ]


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self._numbers = count()

    def __call__(self, operator: str, *inputs: Any, name: str | None = None, **attributes: Any) -> str:
        """Add a node, and return its output's name. An input that is not a name is a constant."""
        name = name or f"t{next(self._numbers)}"
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        self.nodes.append(helper.make_node(operator, names, [name], **attributes))
        return name

    def _constant(self, value: Any) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"t{next(self._numbers)}"))
        return str(self.constants[-1].name)


def to_onnx(policy: Policy, takes_mask: bool) -> onnx.ModelProto:
    """Its outputs are `action`, `scores` and `probabilities`, as `Policy` gives them."""
    op, layout, scorer = _Graph(), policy.layout, policy.scorer
    inputs, actions = inputs_of(layout), scorer.outputs
    parts = [
        op("Cast", op("Reshape", name, [-1, math.prod(shape)]), to=TensorProto.DOUBLE)
        for name, shape, _ in inputs
    ]
    flat = op("Concat", *parts, axis=1)

    if isinstance(scorer, Table):
        scores = op("Gather", scorer.scores, _state(op, layout, flat))
    else:
        encoded = _encoded(op, scorer.features, flat)
        outputs = (
            _perceptron(op, scorer, encoded)
            if isinstance(scorer, Perceptron)
            else _module(op, scorer, encoded)
        )
        scores = op(
            "Cast", op("Mul", outputs, np.float32(scorer.features.output_unit)), to=TensorProto.DOUBLE
        )
    if layout.mask_columns:
        shown = op("Gather", flat, np.arange(layout.size)[layout.mask_columns], axis=1)
        scores = op("Where", op("Cast", shown, to=TensorProto.BOOL), scores, -np.inf)
    if takes_mask:
        inputs.append((MASK_KEY, [actions], np.bool_))
        scores = op("Where", MASK_KEY, scores, -np.inf)
    if policy.mask is not None:
        state = _state(op, layout, flat)
        scores = op("Where", op("Gather", policy.mask, state), scores, -np.inf)
        scores = op("Where", op("Gather", np.any(policy.mask, axis=1, keepdims=True), state), scores, 0.0)

    best = op("ArgMax", op("Identity", scores, name="scores"), axis=1)
    if policy.stochastic:
        op("Softmax", scores, axis=1, name="probabilities")
    else:
        op("Cast", op("Equal", best, np.arange(actions)), to=TensorProto.DOUBLE, name="probabilities")
    if policy.draws():
        logits = op("Cast", op("LogSoftmax", scores, axis=1), to=TensorProto.FLOAT)
        best = op("Multinomial", logits, dtype=TensorProto.INT64)
    op("Add", op("Reshape", best, [-1]), policy.first_action, name="action")

    def tensor(name: str, shape: list[int], dtype: Any) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), ["batch", *shape]
        )

    results = [("action", [], np.int64), ("scores", [actions], float), ("probabilities", [actions], float)]
    graph = helper.make_graph(
        op.nodes, "policy", [tensor(*i) for i in inputs], [tensor(*r) for r in results], op.constants
    )
    versions = {"producer_name": "fedrl", "producer_version": __version__, "ir_version": _IR_VERSION}
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], **versions)


def _state(op: _Graph, layout: Layout, flat: str) -> str:
    sizes = layout.high - layout.low + 1
    strides = np.cumprod(sizes[::-1])[::-1] / sizes
    return op("Cast", op("MatMul", op("Sub", flat, layout.low), strides), to=TensorProto.INT64)


def _encoded(op: _Graph, features: Features, flat: str) -> str:
    values = op("Mul", op("Sub", flat, features.shift.astype(float)), features.scale.astype(float))
    values = op("Cast", values, to=TensorProto.FLOAT)
    if features.limit is not None:
        values = op("Min", op("Max", values, -features.limit), features.limit)
    if not features.one_hot:
        return values
    columns, codes = features.sources
    spread = op("Gather", values, columns, axis=1)
    return op(
        "Where",
        codes < 0,
        spread,
        op("Cast", op("Equal", spread, codes.astype(np.float32)), to=TensorProto.FLOAT),
    )


def _perceptron(op: _Graph, network: Perceptron, values: str) -> str:
    for depth, (weight, bias) in enumerate(network.layers):
        values = op(
            "Gemm", op(network.activation.title(), values) if depth else values, weight, bias, transB=1
        )
    return values


def _module(op: _Graph, saved: SavedModule, values: str) -> str:
    """Torch exports the user's module, and its nodes join ours."""
    import torch

    example, batch = torch.zeros(2, *saved.input_shape), ({0: torch.export.Dim("batch")},)
    with silenced("torch.onnx", "onnxscript", "onnx_ir"):
        program = torch.onnx.export(
            saved.module, (example,), dynamic_shapes=batch, opset_version=OPSET, dynamo=True, verbose=False
        )
    assert program is not None
    graph = onnx.compose.add_prefix(program.model_proto, "module.").graph
    op("Reshape", values, [-1, *saved.input_shape], name=graph.input[0].name)
    op.nodes += graph.node
    op.constants += graph.initializer
    return str(graph.output[0].name)
