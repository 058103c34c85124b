"""Autograd, torch.compile and PyTorch's other tracers."""

import pytest
import torch
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._python_dispatch import TorchDispatchMode

import fpgen
import fpgen.torch
from support import case, normal
from test_matmul import SHAPES

# Inductor compiles C++ for these graphs, which takes seconds. The packed layers' tests use it too.
BACKENDS = pytest.mark.parametrize("backend", ["aot_eager", case("inductor", is_default=False)])
INVENTED = fpgen.Format(kind="scaled", element="e2m3", scale="bf16", block=[2, 24])


def tensor(*shape, seed=0, dtype=torch.float32):
    return torch.from_numpy(normal(*shape, seed=seed)).to(dtype).requires_grad_()


def whole_numbers(*shape, seed=0):
    """A GEMM of small integers is exact, in whatever order it accumulates."""
    return (4 * tensor(*shape, seed=seed)).round().detach().requires_grad_()


def everything(x, w):
    packed = fpgen.encode(w, "nvfp4")
    hidden = fpgen.matmul(fpgen.round(x, INVENTED, rounding="stochastic", seed=2**63), packed.T)
    return fpgen.matmul(hidden, fpgen.round(w, "e4m3")) * fpgen.decode(packed)[0]


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


def test_the_gradient_of_round_passes_straight_through():
    x = tensor(3, 40, dtype=torch.bfloat16)
    y = fpgen.torch.round(x, "mxfp4", dtype=torch.float32)
    assert torch.equal(y, fpgen.round(x.detach(), "mxfp4", dtype=torch.float32))
    gradient = whole_numbers(3, 40)
    assert torch.equal(torch.autograd.grad(y, x, gradient)[0], gradient.bfloat16())
    assert not fpgen.encode(x, "mxfp4").data.requires_grad
    assert fpgen.round(torch.tensor(0.3, requires_grad=True), "e4m3").shape == ()


@pytest.mark.parametrize(("a_shape", "b_shape"), SHAPES)
def test_gradients_of_matmuls_are_pytorchs(a_shape, b_shape):
    a, b = whole_numbers(*a_shape), whole_numbers(*b_shape, seed=1)
    gradient = whole_numbers(*(a @ b).shape, seed=2) if (a @ b).ndim else torch.tensor(3.0)
    wanted = torch.autograd.grad(a @ b, (a, b), gradient)
    found = torch.autograd.grad(fpgen.matmul(a, b), (a, b), gradient)
    found += torch.autograd.grad(fpgen.matmul(a, fpgen.encode(b, "mxint8")), a, gradient)
    found += torch.autograd.grad(fpgen.matmul(fpgen.encode(a, "mxint8"), b), b, gradient)
    torch.testing.assert_close(found, wanted * 2, rtol=0, atol=0)


def test_second_derivatives():
    def second(multiply):
        a, b = whole_numbers(3, 5), whole_numbers(5, 2, seed=1)
        (gradient,) = torch.autograd.grad(multiply(a, b).square().sum(), a, create_graph=True)
        return torch.autograd.grad(gradient.sum(), (a, b))

    torch.testing.assert_close(second(fpgen.matmul), second(torch.matmul), rtol=0, atol=0)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_forward_mode_is_refused_and_not_zero():
    x = tensor(3, 3).detach()
    with pytest.raises(NotImplementedError, match="forward-mode"):
        torch.func.jvp(lambda b: fpgen.matmul(x, b), (x,), (x,))
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="forward-mode"):
        fpgen.round(forward_ad.make_dual(x, x), "e4m3")


def test_gradients_of_doubles():
    a, b = (whole_numbers(3, 3, seed=seed).double() for seed in (0, 1))
    wanted = torch.autograd.grad((a @ b).sum(), (a, b))
    torch.testing.assert_close(torch.autograd.grad(fpgen.matmul(a, b).sum(), (a, b)), wanted)


@BACKENDS
def test_one_compiled_graph_serves_every_batch_size(backend):
    compiled = torch.compile(everything, fullgraph=True, backend=backend)
    w = tensor(9, 70, seed=1)
    for rows in 3, 4, 11, 32:
        x = tensor(2, rows, 70)
        with torch.compiler.set_stance("fail_on_recompile" if rows > 4 else "default"):
            found = compiled(x, w)
        wanted = everything(x, w)
        assert torch.equal(found, wanted)
        gradients = [torch.autograd.grad(y.sum(), (x, w)) for y in (found, wanted)]
        torch.testing.assert_close(*gradients, rtol=0, atol=0)


def test_packed_tensors_enter_and_leave_a_compiled_graph():
    def requantise(packed):
        return fpgen.encode(fpgen.decode(packed.T), INVENTED)

    compiled = torch.compile(requantise, fullgraph=True, dynamic=True, backend="aot_eager")
    for name, shape in ("mxfp4", (5, 70)), ("mxfp4", (6, 33)), ("fp8_row", (6, 33)):
        packed = fpgen.encode(tensor(*shape), name)
        assert compiled(packed).shape == shape[::-1]
        assert torch.equal(fpgen.decode(compiled(packed)), fpgen.decode(requantise(packed)))


def calibrated(x):
    scales = fpgen.choose_scales(x, "nvfp4")
    scales.blocks = fpgen.decode(scales.blocks) * 0.75
    scales.tensor_scale = scales.tensor_scale * 1.125
    packed = fpgen.encode(x, "nvfp4", scales=scales)
    return fpgen.round(x, "nvfp4", scales=scales) + fpgen.decode(packed)


def test_calibration_compiles_to_one_graph_with_a_straight_through_gradient():
    x, compiled = tensor(3, 70), torch.compile(calibrated, fullgraph=True, backend="aot_eager")
    found, wanted = compiled(x), calibrated(x)
    assert torch.equal(found, wanted) and not torch.equal(wanted, 2 * fpgen.round(x, "nvfp4"))
    for y in found, wanted:
        assert torch.equal(*torch.autograd.grad(y.sum(), x), torch.ones(3, 70))


@BACKENDS
def test_a_compiled_graph_gets_new_random_bits(backend):
    def twice(x):
        return [fpgen.round(x, "e2m1", rounding="stochastic") for _ in range(2)]

    compiled, x = torch.compile(twice, fullgraph=True, backend=backend), torch.full((999,), 1.25)
    assert len({tuple(y.tolist()) for y in compiled(x) + compiled(x)}) == 4


@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_other_tracers_see_the_calls():
    class Everything(torch.nn.Module):
        def forward(self, x, w):
            return everything(x, w)

    first = tensor(3, 70).detach(), tensor(9, 70, seed=1).detach()
    second = tensor(3, 70, seed=2).detach(), tensor(9, 70, seed=3).detach()
    exported = torch.export.export(Everything(), first).module()
    for traced in make_fx(everything)(*first), exported:
        assert torch.equal(traced(*second), everything(*second))
    assert everything(*(t.to("meta") for t in first)).shape == (3, 70)
    mapped = torch.vmap(lambda row: fpgen.round(row, "fp8_tensor"))(first[0])
    assert torch.equal(mapped, fpgen.round(first[0], "fp8_row"))


def test_pytorchs_own_checks_pass_on_every_operator():
    calls = []

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
            if operator.namespace == "fpgen":
                calls.append((operator, arguments))
            return operator(*arguments, **keywords or {})

    with Recorder():
        everything(tensor(2, 3, 70), tensor(9, 70, seed=1))
        calibrated(tensor(3, 70))
        fpgen.round(tensor(3, 70), "q4_1", scale_rule="search", importance=torch.ones(70))
        layer = fpgen.torch.Linear(70, 9, policy="mxfp4")
        layer(tensor(3, 70)).sum().backward()
    assert len({operator for operator, _ in calls}) == 4
    for operator, arguments in calls:
        leaves = [
            each.detach().requires_grad_(each.requires_grad) if torch.is_tensor(each) else each
            for each in arguments
        ]
        torch.library.opcheck(operator, tuple(leaves))


def test_autograd_notices_an_operand_that_changed():
    a, b = whole_numbers(3, 5), whole_numbers(5, 2).detach()
    y = fpgen.matmul(a, b)
    b += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()
