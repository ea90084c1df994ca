"""Checks and times the artifacts in this folder. It needs NumPy, and uses the peers that it finds.

Each engine is timed in a process of its own, from inputs in host memory to an output there.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

KIT = Path(__file__).resolve().parent
PEERS = ("ncnn", "PyTorch")
FEWEST_RUNS = 3
# A peer that is further off than this has not run the same model.
PEER_BOUND = 0.25
# PyTorch is only timed, so it runs the same architectures with whatever weights they start with.
TORCHVISION = {
    "resnet18": "resnet18",
    "resnet50": "resnet50",
    "vit-b16": "vit_b_16",
    "mobilenet-v2": "mobilenet_v2",
    "mobilenet-v3-large": "mobilenet_v3_large",
    "efficientnet-b0": "efficientnet_b0",
    "squeezenet1.1": "squeezenet1_1",
    "shufflenet-v2": "shufflenet_v2_x1_0",
}

Array = NDArray[Any]


class Case(TypedDict):
    model: str
    batch: int
    folder: str
    inputs: list[str]
    output: str
    # By precision.
    bounds: dict[str, float]


class KitError(Exception):
    """An engine did not run, or its result is wrong."""


def file_of(case: Case, name: str) -> Path:
    return KIT / case["folder"] / name


def input_files(case: Case) -> list[Path]:
    return [file_of(case, f"input{number}.npy") for number in range(len(case["inputs"]))]


def distance(actual: Array, expected: Array) -> float:
    exact = expected.astype(np.float64).ravel()
    return float(np.linalg.norm(actual.ravel() - exact) / np.linalg.norm(exact))


def output_of(command: Sequence[str | Path]) -> str:
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode != 0:
        raise KitError(result.stderr.strip().rpartition("\n")[2] or f"status {result.returncode}")
    return result.stdout


def tin_run(case: Case, artifact: str, device: str, runs: int) -> tuple[Array, str]:
    """The result, and what was printed."""
    result = file_of(case, "result.npy")
    command: list[str | Path] = [KIT / "tin-run", file_of(case, f"{artifact}.tin")]
    for name, path in zip(case["inputs"], input_files(case), strict=True):
        command += ["--input", f"{name}={path}"]
    command += ["--output", f"{case['output']}={result}", "--repeat", str(runs)]
    printed = output_of([*command, "--device", device, "--pipeline-cache", KIT / "cache"])
    return np.load(result), printed


def median_of(printed: str) -> float:
    return float(re.findall(r"median: (\S+) ms", printed)[0])


def check(case: Case, device: str) -> tuple[dict[str, float], str]:
    """Each precision's distance from the oracle, and what the last one printed."""
    expected = np.load(file_of(case, "expected.npy"))
    on_cpu, _ = tin_run(case, "cpu", device, 1)
    errors = {}
    for precision, bound in case["bounds"].items():
        result, printed = tin_run(case, precision, device, 1)
        errors[precision] = distance(result, expected)
        for reference, values in {"the CPU artifact": on_cpu, "the oracle": expected}.items():
            if not (error := distance(result, values)) <= bound:
                raise KitError(f"{precision} is {error:.1e} from {reference}; at most {bound:.1e}")
    return errors, printed


def load_ncnn(case: Case, inputs: list[Array], device: int) -> Callable[[], object]:
    """ncnn's graphs are converted for one sample, so a batch is run item by item."""
    import ncnn

    if ncnn.get_gpu_count() <= device:
        raise KitError("it finds no Vulkan device")
    net = ncnn.Net()
    net.opt.use_vulkan_compute = True
    net.set_vulkan_device(device)
    graph, weights = (str(file_of(case, f"ncnn.{suffix}")) for suffix in ("param", "bin"))
    if net.load_param(graph) or net.load_model(weights):
        raise KitError("it cannot load what pnnx wrote")
    arrays = [x.astype(np.int32) if x.dtype.kind == "i" else x for x in inputs]

    def run() -> Array:
        results = []
        for item in zip(*arrays, strict=True):
            with net.create_extractor() as extractor:
                for number, array in enumerate(item):
                    extractor.input(f"in{number}", ncnn.Mat(array))
                results.append(np.array(extractor.extract("out0")[1]))
        return np.array(results)

    if not (error := distance(run(), np.load(file_of(case, "expected.npy")))) < PEER_BOUND:
        raise KitError(f"its result is wrong, by {error:.1e}")
    return run


def torch_model(name: str) -> Any:
    import torch

    if name != "minilm":
        import torchvision

        return torchvision.models.get_model(TORCHVISION[name]).to(memory_format=torch.channels_last)
    layer = torch.nn.TransformerEncoderLayer(384, 12, 1536, activation="gelu", batch_first=True)
    encoder = torch.nn.TransformerEncoder(layer, 6)
    return torch.nn.Sequential(torch.nn.Embedding(30522, 384), torch.nn.LayerNorm(384), encoder)


def load_torch(case: Case, inputs: list[Array], device: int) -> Callable[[], object]:
    """One CUDA graph, between copies from and to pinned memory."""
    import torch

    torch.cuda.set_device(device)
    torch.backends.cudnn.benchmark = True
    torch.set_grad_enabled(False)
    model = torch_model(case["model"]).eval().half().cuda()
    source = torch.from_numpy(inputs[0]).pin_memory()
    x = source.cuda()

    def forward() -> Any:
        return model(x.half() if x.is_floating_point() else x).float()

    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(FEWEST_RUNS):
            forward()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = forward()
    result = y.cpu().pin_memory()

    def run() -> None:
        x.copy_(source, non_blocking=True)
        graph.replay()
        result.copy_(y, non_blocking=True)
        torch.cuda.synchronize()

    return run


def time_peer(peer: str, case: Case, device: int, seconds: float) -> float:
    load = load_ncnn if peer == "ncnn" else load_torch
    run = load(case, [np.load(path) for path in input_files(case)], device)
    times: list[float] = []
    while len(times) < FEWEST_RUNS or sum(times) < seconds:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def measure(case: Case, args: argparse.Namespace, ratios: dict[str, list[float]]) -> str:
    """A row of the table. Adds the case's median ratio to each peer that ran."""
    errors, printed = check(case, str(args.device))
    print(f"{case['folder']}: {printed.splitlines()[0]}", file=sys.stderr)
    runs = max(FEWEST_RUNS, int(1e3 * args.seconds / median_of(printed)))
    ours: list[float] = []
    theirs: dict[str, list[float]] = {peer: [] for peer in PEERS}
    for _ in range(args.rounds):
        ours.append(median_of(tin_run(case, "f16", str(args.device), runs)[1]))
        for peer in list(theirs):
            command = [sys.executable, __file__, *sys.argv[1:], "--peer", peer, case["folder"]]
            try:
                theirs[peer].append(float(output_of(command).split()[-1]))
            except KitError as error:
                print(f"{case['folder']}: {peer} is left out: {error}", file=sys.stderr)
                del theirs[peer]

    cells = [case["model"], *(f"{error:.1e}" for error in errors.values())]
    cells += [f"{case['bounds']['f16']:.1e}", f"{statistics.median(ours):.3f}"]
    for peer in PEERS:
        if peer in theirs:
            ratios[peer].append(statistics.median(np.divide(theirs[peer], ours)))
            cells += [f"{statistics.median(theirs[peer]):.3f}", f"{ratios[peer][-1]:.2f}"]
        else:
            cells += ["", ""]
    return f"| {' | '.join(cells)} |"


def report(cases: Sequence[Case], args: argparse.Namespace) -> bool:
    """Prints the table of one batch size, and says whether every result was right."""
    print(f"\nBatch {cases[0]['batch']} (a ratio above 1 means that Tinsmith is faster)\n")
    peers = "".join(f" {peer} ms | ratio |" for peer in PEERS)
    print(f"| model | f32 error | f16 error | f16 bound | f16 ms |{peers}")
    print("|---|" + "--:|" * (4 + 2 * len(PEERS)))
    ratios: dict[str, list[float]] = {peer: [] for peer in PEERS}
    passed = True
    for case in cases:
        try:
            print(measure(case, args, ratios), flush=True)
        except KitError as error:
            print(f"error: {case['folder']}: {error}", file=sys.stderr)
            passed = False
    for peer, values in ratios.items():
        if values:
            print(f"\nTo {peer}, geomean of {len(values)}: {statistics.geometric_mean(values):.2f}")
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--device", type=int, default=0, help="the GPU's number in each engine (default: 0)")
    add("--rounds", type=int, default=3, help="turns for each engine (default: %(default)s)")
    add("--seconds", type=float, default=1, help="the length of a turn (default: %(default)s)")
    add("--peer", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    cases: list[Case] = json.loads((KIT / "cases.json").read_text())
    if args.peer:
        (case,) = (case for case in cases if case["folder"] == args.peer[1])
        print(time_peer(args.peer[0], case, args.device, args.seconds))
        return 0
    batches = sorted({case["batch"] for case in cases})
    passed = [report([case for case in cases if case["batch"] == n], args) for n in batches]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
