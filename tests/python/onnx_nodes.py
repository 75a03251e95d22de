"""Models of one ONNX node, in which chosen extents are free."""

import numpy as np
import onnx
from onnx import helper


def node_model(op, opset, inputs, outputs=1, *, fixed=(), free=(), **attributes):
    """`inputs` are arrays, or None for one that is left out. Those at the positions `fixed` become
    constants, and of the others every extent whose value is in `free` is left open."""
    names = ["" if array is None else f"x{i}" for i, array in enumerate(inputs)]
    ports, constants = [], []
    for i, array in enumerate(inputs):
        if i in fixed:
            constants.append(onnx.numpy_helper.from_array(np.asarray(array), names[i]))
        elif array is not None:
            shape = [None if extent in free else extent for extent in array.shape]
            dtype = helper.np_dtype_to_tensor_dtype(array.dtype)
            ports.append(helper.make_tensor_value_info(names[i], dtype, shape))
    results = [f"y{i}" for i in range(outputs)]
    node = helper.make_node(op, names, results, **attributes)
    graph = helper.make_graph(
        [node], op, ports, [helper.make_empty_tensor_value_info(y) for y in results], constants
    )
    imports = [helper.make_opsetid("", opset)]
    return helper.make_model(graph, opset_imports=imports, ir_version=10).SerializeToString()


def run(session, inputs):
    return session.run(
        None, {port.name: inputs[int(port.name[1:])] for port in session.get_inputs()}
    )
