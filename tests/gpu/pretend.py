"""A pretend GPU. Its tensors keep real values in host memory, and it enforces the rules that CUDA would.

- Host and device tensors do not mix, and NumPy and numba cannot read the device's.
- Reading a value or copying from pageable memory is a wait, which is counted, and is an error during capture.
- A graph repeats the operations that it recorded, on the same memory and with the same Python values.
- A wait spoils a capture, which leaves the generator unusable, as in torch 2.11.
- Convolutions and matrix products must not be allowed to use TF32.
- New memory holds NaN, so that a value that no kernel wrote is noticed.
- The device has a random stream of its own, and atomic additions happen in an order that varies.
- Triton kernels run in Triton's interpreter, and each launch is noted for `compile_launches`.

torch cannot forget a device, so import this only in a process of its own.
"""

import sys
from collections import Counter
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from unittest.mock import Mock, patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from triton.runtime.interpreter import InterpretedFunction, InterpreterOptions, interpreter_builder

aten = torch.ops.aten
COPIES = {aten.copy_, aten._to_copy}
WAITING = {aten._local_scalar_dense, aten.nonzero, aten.bincount, aten.masked_select, aten.equal, aten._unique2}
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
SCATTERING = {aten.scatter_add, aten.scatter_add_}
UNORDERED = {aten.index_add, aten.index_add_, aten.scatter_reduce, aten.scatter_reduce_}
PRODUCTS = {aten.mm, aten.bmm, aten.addmm, aten.mv, aten.baddbmm}
CONVOLUTIONS = {aten.convolution, aten.convolution_backward}
EMPTY = {aten.empty, aten.empty_like, aten.new_empty, aten.empty_strided, aten.new_empty_strided}


@dataclass
class Gpu:
    """The device's state, and what it has seen. It is also what torch finds as `torch.pretend`."""

    launches: Counter = field(default_factory=Counter)
    waits: int = 0
    graphs: int = 0
    triton_launches: set = field(default_factory=set)
    outcomes: dict = field(default_factory=dict)
    recording: list | None = None
    spoilt_captures: int = 0
    generator_is_capturing: bool = False
    on_wait: str = "default"
    stream: torch.Generator = field(default_factory=torch.Generator)
    thread_order: torch.Generator = field(default_factory=torch.Generator)

    def wait(self, cause):
        if self.on_wait == "error":
            raise RuntimeError(f"{cause} called a synchronizing CUDA operation")
        if self.recording is not None:
            self.spoilt_captures += 1
            raise RuntimeError(f"{cause} waits for the GPU, which is not allowed during capture")
        self.waits += 1

    def launch(self, name, action):
        """Count a kernel, and record it during capture. An action without a name is no kernel."""
        self.launches[name] += name is not None
        if self.recording is not None:
            self.recording.append((name, action))

    def get_rng_state(self, device=None):
        return self.stream.get_state()

    def set_rng_state(self, state, device=None):
        self.stream.set_state(state)

    def manual_seed(self, seed):
        self.stream.manual_seed(seed)

    def clone_state(self):
        return self.stream.get_state()

    def graphsafe_set_state(self, state):
        self.stream.set_state(state)
        self.generator_is_capturing = False

    def synchronize(self, device=None):
        self.wait("synchronize")

    manual_seed_all = manual_seed
    is_available = is_initialized = staticmethod(lambda: True)
    _is_in_bad_fork = staticmethod(lambda: False)
    current_device = staticmethod(lambda: 0)
    device_count = staticmethod(lambda: 1)


gpu = Gpu()
torch.utils.backend_registration._setup_privateuseone_for_python_backend("pretend", gpu)
DEVICE = torch.device("pretend", 0)


class GpuTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, memory):
        layout = {"strides": memory.stride(), "storage_offset": memory.storage_offset(), "dtype": memory.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, memory.shape, device=DEVICE, **layout)
        tensor.memory = memory
        torch._C._set_conj(tensor, memory.is_conj())
        torch._C._set_neg(tensor, memory.is_neg())
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operation, types, arguments=(), keywords=None):
        return dispatch(operation, arguments, keywords or {})

    def __repr__(self):
        return f"GpuTensor({self.memory})"

    def numpy(self, force=False):
        if not force:
            raise TypeError("a GPU tensor cannot be converted to NumPy")
        return self.detach().cpu().numpy()

    def tolist(self):
        return self.cpu().tolist()

    @property
    def data(self):
        return self.detach()

    @data.setter
    def data(self, value):
        self.memory = value.memory


class Mode(TorchDispatchMode):
    """Catches the operations that make a tensor on the device from none."""

    @classmethod
    def _should_skip_dynamo(cls):
        """Nothing here is compiled, so no operation needs the wrapper that turns that off."""
        return False

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        return dispatch(operation, arguments, keywords or {})


def leaves(nested):
    """Do as torch's `tree_leaves`. This and `mapped` run for every operation, and torch's are far slower."""
    if isinstance(nested, dict):
        return leaves(list(nested.values()))
    if isinstance(nested, list | tuple):
        return [leaf for part in nested for leaf in leaves(part)]
    return [nested]


def mapped(kind, change, nested):
    """Return the same lists, tuples and dicts, with each value of this type changed."""
    if isinstance(nested, kind):
        return change(nested)
    if isinstance(nested, dict):
        return {key: mapped(kind, change, value) for key, value in nested.items()}
    if isinstance(nested, list | tuple):
        return type(nested)([mapped(kind, change, part) for part in nested])
    return nested


def dispatch(operation, arguments, keywords):
    tensors = [value for value in leaves((arguments, keywords)) if isinstance(value, torch.Tensor)]
    on_gpu, target = [tensor for tensor in tensors if isinstance(tensor, GpuTensor)], keywords.get("device")
    stays = bool(on_gpu) if target is None else target.type == DEVICE.type
    if not on_gpu and not stays:
        return operation(*arguments, **keywords)
    enforce_rules(operation, arguments, keywords, tensors, stays)

    arguments_there, keywords_there = mapped(GpuTensor, lambda tensor: tensor.memory, (arguments, keywords))
    keywords_there |= {"device": torch.device("cpu")} if target else {}
    result = execute(operation, arguments_there, keywords_there)
    if torch.Tag.inplace_view in operation.tags:
        with torch._C._DisableTorchDispatch(), torch._C._PreserveDispatchKeyGuard():
            torch._C._set_meta_in_tls_dispatch_include(True)
            operation(*arguments, **keywords)
        return arguments[0]
    if operation.overloadpacket in EMPTY:
        spoil = partial(result.detach().fill_, torch.nan if result.is_floating_point() else 1)
        gpu.launch(None, spoil)
        spoil()
    elif not operation.is_view and operation is not aten._unsafe_view.default:
        if "_foreach_" in str(operation) and len({tensor.dtype for tensor in tensors}) > 1:
            gpu.launches["foreach on several types"] += len(arguments[0]) - 1  # which CUDA takes one by one
        gpu.launch(str(operation.overloadpacket), repetition(operation, arguments_there, keywords_there, result))
    if not stays:
        return result
    given = {} if operation.is_view else {id(getattr(tensor, "memory", tensor)): tensor for tensor in tensors}
    return mapped(torch.Tensor, lambda new: given[id(new)] if id(new) in given else GpuTensor(new), result)


def enforce_rules(operation, arguments, keywords, tensors, stays):
    kind, on_host = operation.overloadpacket, [tensor for tensor in tensors if not isinstance(tensor, GpuTensor)]
    if keywords.get("generator") is not None:
        raise RuntimeError(f"{operation} on the GPU got a generator of the CPU")
    if kind in COPIES:
        queued = keywords.get("non_blocking") or arguments[2:] == (True,)
        if not stays or not all(queued and hasattr(tensor, "pinned") for tensor in on_host):
            gpu.wait(operation)
    elif kind in INDEXING and isinstance(arguments[0], GpuTensor):
        masks = [index for index in arguments[1] if index is not None and index.dtype == torch.bool]
        if masks or any(tensor.ndim for tensor in on_host):
            gpu.wait(operation)
    elif len(on_host) < len(tensors) and any(tensor.ndim for tensor in on_host):
        raise RuntimeError(f"{operation} got tensors on two devices, the GPU and the CPU")
    if kind in WAITING or operation is aten.repeat_interleave.Tensor:
        gpu.wait(operation)
    if kind in UNORDERED or (kind is aten.convolution_backward and not torch.backends.cudnn.deterministic):
        raise RuntimeError(f"{operation} gives another result each time on a GPU")
    backend = torch.backends.cuda.matmul if kind in PRODUCTS else torch.backends.cudnn.conv
    if kind in PRODUCTS | CONVOLUTIONS and backend.fp32_precision == "tf32":
        raise RuntimeError(f"{operation} would run in TF32")
    if torch.Tag.nondeterministic_seeded in operation.tags and gpu.generator_is_capturing and gpu.recording is None:
        raise RuntimeError("Offset increment outside graph capture encountered unexpectedly.")


def execute(operation, arguments, keywords):
    if operation.overloadpacket in SCATTERING:
        total, axis, index, values = arguments
        order = torch.randperm(index.shape[axis], generator=gpu.thread_order)
        return operation(total, axis, index.index_select(axis, order), values.index_select(axis, order))
    if torch.Tag.nondeterministic_seeded not in operation.tags:
        return operation(*arguments, **keywords)
    host_state = torch.get_rng_state()
    torch.set_rng_state(gpu.get_rng_state())
    result = operation(*arguments, **keywords)
    gpu.set_rng_state(torch.get_rng_state())
    torch.set_rng_state(host_state)
    return result


def repetition(operation, arguments, keywords, result):
    """Return a function that does the operation again, from and into the same memory."""
    if gpu.recording is None:
        return None
    arguments, keywords, result = mapped(torch.Tensor, torch.Tensor.detach, (arguments, keywords, result))

    def repeat():
        for old, new in zip(leaves(result), leaves(execute(operation, arguments, keywords)), strict=True):
            if old is not None and old.data_ptr() != new.data_ptr():
                old.copy_(new)

    return repeat


class Graph:
    """Stands for `torch.cuda.CUDAGraph`."""

    @contextmanager
    def capture(self, *pool_and_stream):
        self.launches = gpu.recording = []
        gpu.graphs += 1
        gpu.generator_is_capturing, spoilt = True, gpu.spoilt_captures
        try:
            yield
        finally:
            gpu.recording, gpu.generator_is_capturing = None, gpu.spoilt_captures > spoilt

    def replay(self):
        with _disable_current_modes(), torch.no_grad():
            for name, action in self.launches:
                gpu.launch(name, action)
                action()


def launch_triton(kernel, *arguments, grid, warmup, interpret=InterpretedFunction.run):
    for tensor in (value for value in arguments if isinstance(value, torch.Tensor)):
        if not isinstance(tensor, GpuTensor) or not tensor.is_contiguous():
            raise ValueError(f"the Triton kernel {kernel.__name__} got a tensor that is on the CPU, or has strides")
    there = mapped(GpuTensor, lambda tensor: tensor.memory.detach(), arguments)
    # Triton compiles for each pointer's type and alignment, and for the values of all else.
    described = mapped(torch.Tensor, lambda tensor: (str(tensor.dtype), tensor.data_ptr() % 16), there)
    gpu.triton_launches.add((kernel.fn.__module__, kernel.__name__, described))

    def action():
        # The interpreter is slow, and checking a graph runs each step four times, so outcomes are remembered.
        with _disable_current_modes():
            tensors = [value for value in there if isinstance(value, torch.Tensor)]
            key = kernel, grid, described, *(tensor.numpy().tobytes() for tensor in tensors)
            if key not in gpu.outcomes:
                interpret(kernel, *there, grid=grid, warmup=warmup)
                gpu.outcomes[key] = [tensor.numpy().copy() for tensor in tensors]
            for tensor, outcome in zip(tensors, gpu.outcomes[key], strict=True):
                tensor.numpy()[...] = outcome

    gpu.launch(f"{kernel.fn.__module__}.{kernel.__name__}", action)
    action()


def pinned(tensor):
    copy = tensor.clone()
    copy.pinned = True
    return copy


@contextmanager
def pretending():
    """Within the block, `--device cuda` means the pretend GPU."""
    from fedta.kernels import dispatch as kernels
    from fedta.stages.prepare import choose_device

    cuda = {"CUDAGraph": Graph, "graph": Graph.capture, "stream": nullcontext, "get_device_name": str}
    cuda |= {"default_generators": [gpu], "current_device": gpu.current_device}
    cuda |= {"get_sync_debug_mode": lambda: gpu.on_wait, "set_sync_debug_mode": partial(setattr, gpu, "on_wait")}
    cuda |= {"is_current_stream_capturing": lambda: gpu.recording is not None}
    cuda |= dict.fromkeys(("Stream", "current_stream", "graph_pool_handle"), Mock())
    with ExitStack() as stack:
        for name, module in list(sys.modules.items()):
            if name.startswith("fedta.") and vars(module).get("choose_device") is choose_device:
                stack.enter_context(patch.object(module, "choose_device", lambda name: DEVICE))
        stack.enter_context(patch.multiple(torch.cuda, **cuda))
        stack.enter_context(patch.object(kernels, "GPU_TYPE", DEVICE.type))
        stack.enter_context(patch.object(torch.Tensor, "pin_memory", pinned))
        stack.enter_context(patch.object(InterpretedFunction, "run", launch_triton))
        # The interpreter would compute checks for overflow, which it asserts only when it debugs.
        stack.enter_context(patch.object(interpreter_builder, "options", InterpreterOptions(sanitize_overflow=False)))
        stack.enter_context(torch.autograd.set_multithreading_enabled(False))
        stack.enter_context(Mode())
        torch._C._set_only_lift_cpu_tensors(True)
        torch.__future__.set_overwrite_module_params_on_conversion(True)
        yield gpu
