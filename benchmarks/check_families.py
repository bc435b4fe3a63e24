"""Saves tiny random checkpoints with transformers, and compares sfumato's logits with its own.

The first step needs an environment of its own, with torch and transformers:
    python -P benchmarks/check_families.py save FOLDER
    python benchmarks/check_families.py compare FOLDER

tests/families.py has the configs. The tests keep only the logits, which `record` writes for the
tensors that they make from a seed:
    python -P benchmarks/check_families.py record tests/stored/family_logits.npz
"""

import importlib.util
import sys
import tempfile
from pathlib import Path

import numpy as np

spec = importlib.util.spec_from_file_location(
    "families", Path(__file__).parents[1] / "tests/families.py"
)
families = importlib.util.module_from_spec(spec)
spec.loader.exec_module(families)


def logits_of(model):
    """After the prompt, and then after each token of the continuation, through the cache."""
    import torch

    cache = None
    rows = []
    for tokens in (families.PROMPT, *([token] for token in families.CONTINUATION[:-1])):
        with torch.no_grad():
            output = model(torch.tensor([tokens]), past_key_values=cache, use_cache=True)
        cache = output.past_key_values
        rows.append(output.logits[0, -1].numpy())
    return np.stack(rows)


def save(folder):
    """In both layouts: as the hub's files have the tensors, and as transformers holds them."""
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    for name, config in families.CONFIGS.items():
        torch.manual_seed(0)
        entries = {key: value for key, value in config.items() if key != "model_type"}
        model = AutoModelForCausalLM.from_config(
            AutoConfig.for_model(config["model_type"], **entries)
        )
        for key, tensor in model.state_dict().items():
            tensor.normal_(float("norm" in key), 0.2)
        for layout, is_original in (("hub", True), ("today", False)):
            own = Path(folder, f"{name} ({layout})")
            model.save_pretrained(own, save_original_format=is_original)
            np.save(own / "logits.npy", logits_of(model.eval()))


def record(path):
    import torch
    from transformers import AutoModelForCausalLM

    logits = {}
    for name in families.CONFIGS:
        with tempfile.TemporaryDirectory() as folder:
            families.write_checkpoint(Path(folder), name)
            model, loading = AutoModelForCausalLM.from_pretrained(
                folder, dtype=torch.float32, output_loading_info=True
            )
            assert not any(loading.values()), loading
            logits[name] = logits_of(model)
    np.savez_compressed(path, **logits)


def compare(folder):
    import sfumato

    for own in sorted(Path(folder).iterdir()):
        generation = sfumato.generate(
            own, families.PROMPT, forced=families.CONTINUATION, keep_logits=True
        )
        error = np.abs(generation.sequences[0].logits - np.load(own / "logits.npy")).max()
        print(f"{own.name:48} {error:.1e}", flush=True)


if __name__ == "__main__":
    {"save": save, "record": record, "compare": compare}[sys.argv[1]](sys.argv[2])
