"""A small network, evaluated a point at a time with the same bits on every CPU.

It has two hidden layers of rectified units. Its outputs describe a mixture of logistic
distributions: the log-odds of each, then their means, then the logarithms of their widths.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy import float32
from numpy.typing import NDArray

from terrain_pipeline.kernels import inline

Singles = NDArray[float32]
Layers = tuple[Singles, Singles, Singles, Singles]
"""The weights of the three layers, and of the linear prediction."""

HIDDEN = 64
COMPONENTS = 3
STYLES = 6
"""Further inputs, which vary slowly from place to place and say what kind of country it is."""
STYLE_LIMIT = 2.5
OUTPUTS = 16  # a whole vector register, of which the mixture takes the first nine lanes
LOG_WIDTHS = (-7.0, 3.0)


def _layer(width: int, rectify: bool) -> Any:
    """``out = inputs @ weights[:-1] + weights[-1]``, with each output summed in the inputs' order.

    A loop in numba would keep the sums in memory. As one vector they stay in registers.
    """

    @intrinsic  # type: ignore[untyped-decorator]
    def layer(_: Any, out: Any, inputs: Any, weights: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            target, source, matrix = (
                context.make_array(kind)(context, builder, value)
                for kind, value in zip(signature.args, arguments, strict=True)
            )
            vector = ir.VectorType(ir.FloatType(), width)
            first_lane = ir.Constant(ir.VectorType(ir.IntType(32), width), None)
            zero, count = ir.Constant(vector, None), source.nitems

            def row(index: Any) -> Any:
                start = builder.gep(matrix.data, [builder.mul(index, index.type(width))])
                return builder.load(builder.bitcast(start, vector.as_pointer()), align=4)

            total = cgutils.alloca_once_value(builder, row(count))
            with cgutils.for_range(builder, count) as loop:
                value = builder.load(builder.gep(source.data, [loop.index]))
                lanes = builder.insert_element(zero, value, ir.IntType(32)(0))
                term = builder.fmul(
                    builder.shuffle_vector(lanes, zero, first_lane), row(loop.index)
                )
                builder.store(builder.fadd(builder.load(total), term), total)
            result = builder.load(total)
            if rectify:
                result = builder.select(builder.fcmp_ordered(">", result, zero), result, zero)
            builder.store(result, builder.bitcast(target.data, vector.as_pointer()), align=4)

        return types.void(out, inputs, weights), build

    return layer


_hidden_layer = _layer(HIDDEN, rectify=True)
_output_layer = _layer(OUTPUTS, rectify=False)


@inline
def evaluate(
    mixture: Singles, straight: Singles, x: Singles, a: Singles, b: Singles, layers: Layers
) -> None:
    """Fill `mixture` for the inputs `x`, and ``straight[0]`` with the linear prediction."""
    _hidden_layer(a, x, layers[0])
    _hidden_layer(b, a, layers[1])
    _output_layer(mixture, b, layers[2])
    _output_layer(straight, x, layers[3])
