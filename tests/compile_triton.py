"""Compile the Triton kernels for an H100. This needs no GPU, and catches what the interpreter lets pass."""

import triton
from triton.backends.compiler import GPUTarget

from fedta.kernels.lif import gpu as lif
from fedta.kernels.ssm import gpu as ssm

CASES = [(lif, {"mode": mode, "block": lif.BLOCK}) for mode in range(3)]
CASES += [(ssm, {"rows": rows, "block": ssm.BLOCK}) for rows in (1, 4)]

for module, constants in CASES:
    for kernel in (module.forward_kernel, module.backward_kernel):
        types = dict.fromkeys(("steps", "neurons", "states"), "i32") | dict.fromkeys(constants, "constexpr")
        source = triton.compiler.ASTSource(
            kernel, {name: types.get(name, "*fp32") for name in kernel.arg_names}, constants
        )
        assert triton.compile(source, target=GPUTarget("cuda", 90, 32)).asm["cubin"]
