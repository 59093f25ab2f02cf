"""Operations such as a user might write, each raising its input to a power that its name doesn't show."""

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import Apply, Op
from pytensor.scalar import UnaryScalarOp, upgrade_to_float
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import Elemwise


def plain(power):
    class Power(Op):
        __props__ = ()

        def make_node(self, x):
            return Apply(self, [x], [x.type()])

        def perform(self, node, inputs, outputs):
            outputs[0][0] = np.asarray(inputs[0] ** power)

        def pullback(self, inputs, outputs, slopes):
            return [slopes[0] * power * outputs[0] / inputs[0]]

    return Power()


def elemwise(power):
    class Power(UnaryScalarOp):
        name = "own_power"
        output_types_preference = staticmethod(upgrade_to_float)

        def impl(self, x):
            return x**power

        def pullback(self, inputs, outputs, slopes):
            return [slopes[0] * power * outputs[0] / inputs[0]]

    return Elemwise(Power())


def blockwise(power):
    return Blockwise(plain(power), signature="()->()")


def inner_graph(power):
    x = pt.vector()
    return OpFromGraph([x], [plain(power)(x)])


def wrapped(power):
    @pytensor.wrap_py([pt.dvector], [pt.dvector])
    def own_power(x):
        return x**power

    own_power.pullback = lambda inputs, outputs, slopes: [slopes[0] * power * outputs[0] / inputs[0]]
    return own_power


def mapped_graph(power):
    """PyTensor's own operations, which only the inner graph tells apart."""
    x = pt.scalar()
    return Blockwise(OpFromGraph([x], [x**power]), signature="()->()")


KINDS = [plain, elemwise, blockwise, inner_graph, wrapped, mapped_graph]
