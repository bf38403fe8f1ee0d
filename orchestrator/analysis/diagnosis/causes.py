"""The causes that a diagnosis can name, and the fix for each."""

from typing import NamedTuple


class Cause(NamedTuple):
    title: str
    fix: str
    is_fault: bool = True  # otherwise a way to tune a job that has nothing wrong with it


CAUSES = {
    "small-batch": Cause(
        "too little work per launch",
        "Use larger batches, so that each step's fixed cost is shared among more samples.",
    ),
    "input": Cause(
        "waiting for input",
        "Hold the data in memory, cache it, or prepare batches in parallel and prefetch them.",
    ),
    "host": Cause(
        "bound by the host", "Give the job more or faster CPU cores, or stop what competes for them."
    ),
    "recurrent-kernel": Cause(
        "a generic recurrent kernel",
        "On a GPU, let the layer use cuDNN's fused kernel: tanh and sigmoid, a bias, no recurrent dropout, "
        "no unrolling (CuDNNLSTM in TensorFlow 1). Elsewhere, try unrolling a short sequence.",
    ),
    "startup": Cause(
        "start-up or compilation",
        "Build and compile a model once and reset its weights, keep input shapes fixed, "
        "and keep the compilation caches between runs.",
    ),
    "float64": Cause("float64 arithmetic", "Train in float32, unless the problem needs the digits."),
    "precision": Cause("more precision than it may need", "Use mixed float16, with loss scaling.", False),
    "memory": Cause("the GPU memory policy", "Set TF_FORCE_GPU_ALLOW_GROWTH=true, or cap the memory."),
    "placement": Cause(
        "operations on the wrong device",
        "Give the step only operations that have a GPU kernel, and leave tiny input operations on the CPU.",
    ),
    "xla": Cause("the XLA setting", "Set jit_compile in compile() as the faster variant does.", False),
    "autotune": Cause("cuDNN's autotuning", "Set TF_CUDNN_USE_AUTOTUNE as the faster variant does.", False),
    "sharing": Cause(
        "one job leaves the device partly idle",
        "If you have several jobs, run them at once. No single one finishes sooner.",
        False,
    ),
    "throttling": Cause(
        "the GPU is throttled", "Check the card's cooling, its power supply, and its power and clock limits."
    ),
    "slowdown": Cause(
        "it slows under sustained load",
        "Check the cooling of card and CPU, a cloud machine's CPU credits, and memory that keeps growing.",
    ),
    "narrow-link": Cause(
        "a narrow PCIe link", "Move the card to a full-width slot, without a riser, or reseat it."
    ),
    "shared-gpu": Cause(
        "other processes share the GPU", "Stop them (nvidia-smi lists them), or use a free card."
    ),
    "display": Cause("the GPU drives a display", "Drive the display from another card."),
    "cpu-faster": Cause(
        "this model is faster on the CPU", 'As the model stands, train it with CUDA_VISIBLE_DEVICES="".'
    ),
}
