"""Builds an emitted folder with g++, on the recording headers in include/."""

import re
import subprocess
from pathlib import Path

HERE = Path(__file__).parent
FIXED_SOURCES = ("main.cpp", "plan.cpp")
_ENTRY = re.compile(r"__global__ (__\w+__)(?:\((\d), (\d)\))? \w+ (\w+)\(")
_LAUNCH = re.compile(r"(\w+)<<<(\w+), 0,\s+stream>>>(\(.*?\));", re.DOTALL)
_CORES = {"__vector__": (0, 1), "__cube__": (1, 0)}


def _run(*words):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[:4000]


def _compile(source, output, folder):
    flags = ["-std=c++17", "-Wall", "-Wno-unused", "-Wno-comment", "-Werror", "-fno-pie"]
    includes = ["-I", HERE / "include", "-I", folder]
    _run("g++", "-x", "c++", *flags, *includes, "-c", source, "-o", output)
    return output


def without_chevrons(text):
    """Plain C++ has no `<<<...>>>`. The kernel's qualifiers say which cores a launch starts."""
    kinds = {name: (kind, cubes, vectors) for kind, cubes, vectors, name in _ENTRY.findall(text)}

    def launch(match):
        name, blocks, arguments = match.groups()
        kind, *cores = kinds[name]
        body = f"[&] {{ {name}{arguments}; }}"
        if kind == "__aicpu__":
            # The second argument is for the runtime, which copies that many bytes.
            return f"recorder::LaunchOnAicpu(stream, {body.replace(', sizeof(args)', '')});"
        cubes, vectors = _CORES.get(kind, cores)
        return f'recorder::Launch("{kind}", {cubes}, {vectors}, {blocks}, stream, {body});'

    return _LAUNCH.sub(launch, text)


def build(folder, work, cache):
    """Gives the executable. `cache` keeps the objects of the files that every folder shares."""
    objects = []
    for source in (HERE / "recorder.cpp", *(folder / name for name in FIXED_SOURCES)):
        cached = cache / f"{source.stem}.o"
        objects.append(cached if cached.exists() else _compile(source, cached, folder))
    kernels = work / "kernels.cpp"
    kernels.write_text(without_chevrons((folder / "kernels.asc").read_text()))
    for source in (kernels, folder / "model.cpp", *folder.glob("*.aicpu")):
        objects.append(_compile(source, work / f"{source.stem}.o", folder))
    _run("g++", "-no-pie", *objects, "-o", work / "model")
    return work / "model"


def run(executable, folder, work):
    """The recorder's files go to `work`."""
    return subprocess.run(
        [executable, folder], cwd=work, capture_output=True, text=True, timeout=300
    )
