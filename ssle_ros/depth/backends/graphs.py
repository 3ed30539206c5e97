"""Changes to the exported ONNX graph: fixed sizes, and lower precision where that is safe."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

TRUNK_WEIGHTS = ("network.encoder.", "network.embed.", "network.unet.")
"""The layers that only steer the result. The demodulation, both codebook searches, the phase's own
path and the outputs are not among them."""
BETWEEN_LAYERS = ("Relu", "Add", "MaxPool", "Resize", "ReduceMean")


def with_cells(model: onnx.ModelProto, cells: int) -> onnx.ModelProto:
    """For one size of the carrier grid. Changes `model`."""
    for graph_input in model.graph.input:
        for axis in graph_input.type.tensor_type.shape.dim:
            if axis.dim_param:
                axis.dim_value = cells
    return model


def trunk(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    """The convolutions of `TRUNK_WEIGHTS`, and the nodes that work on their results alone."""
    nodes: list[onnx.NodeProto] = []
    made: set[str] = set()
    for node in model.graph.node:
        layer = node.op_type == "Conv" and node.input[1].startswith(TRUNK_WEIGHTS)
        if layer or (node.op_type in BETWEEN_LAYERS and made.issuperset(_maps(node))):
            nodes.append(node)
            made.update(node.output)
    return nodes


def with_half_trunk(model: onnx.ModelProto) -> onnx.ModelProto:
    """With the trunk in FP16. TensorRT 11 takes precision only from the graph. Changes `model`."""
    graph, inside = model.graph, {node.name for node in trunk(model)}
    weights = {tensor.name: tensor for tensor in graph.initializer}
    nodes: list[onnx.NodeProto] = []
    halves: set[str] = set()
    casts: set[str] = set()

    def as_type(name: str, half: bool) -> str:
        """The name of this tensor in that precision, which is made on its first use."""
        if half == (name in halves):
            return name
        if (other := f"{name}.fp{16 if half else 32}") not in casts:
            casts.add(other)
            if name in weights:
                values = numpy_helper.to_array(weights[name]).astype(np.float16)
                graph.initializer.append(numpy_helper.from_array(values, other))
            else:
                kind = TensorProto.FLOAT16 if half else TensorProto.FLOAT
                nodes.append(helper.make_node("Cast", [name], [other], other, to=kind))
        return other

    for node in graph.node:
        half = node.name in inside
        for index, name in enumerate(_maps(node) if half else node.input):
            node.input[index] = as_type(name, half)
        halves.update(node.output if half else ())
        nodes.append(node)
    used = {name for node in nodes for name in node.input}
    kept = [tensor for tensor in graph.initializer if tensor.name in used]
    graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, kept))
    return model


def _maps(node: onnx.NodeProto) -> list[str]:
    """Its inputs, but for sizes and axes."""
    return list(node.input if node.op_type in ("Conv", "Add") else node.input[:1])
