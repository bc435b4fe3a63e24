"""Prints the figures of docs/quantization.md and docs/targets.md."""

import sys

import numpy as np
import onnxruntime
from experts import attention_us
from language_models import CONFIGS, DECODE, SMOL, shortened

import sfumato
from sfumato.frontends.huggingface.repository import download, open_repository
from sfumato.frontends.huggingface.text import Tokenizer
from sfumato.frontends.mlir import parse
from sfumato.targets import BUILT_IN

MINILM = "Xenova/all-MiniLM-L6-v2"
PARAGRAPH = (
    "The lighthouse stood on a rock two miles from the shore. Every evening the keeper climbed "
    "its stairs, cleaned the great lens and lit the lamp. Ships that came from the south saw the "
    "light before they saw the land. In winter the storms could last for a week, and no boat was "
    "able to bring him food or letters. He passed those days by reading, and by writing down the "
    "names of the birds that rested on the rail. When the lamp was made electric, he moved to the "
    "village, but he still woke each night to look for it."
)


def matmul(size, element, result, epilogue=""):
    square = f"[{size}, {size}]"
    operand, product = f"!model.tensor<{element}{square}>", f"!model.tensor<{result}{square}>"
    last = f"%y = graph.{epilogue} : {result}{square}" if epilogue else ""
    text = f"""func.func @main(%a: {operand}, %b: {operand}) -> {product} {{
      %p = graph.matmul %a, %b : {result}{square}
      {last}
      func.return {"%y" if epilogue else "%p"} : {product} }}"""
    return sfumato.Model(parse(text, "matmul"), {})


def matmuls():
    f16, i8 = (
        sfumato.compile(matmul(4096, *t)).time().time_us for t in (("f16", "f16"), ("i8", "i32"))
    )
    print(f"910b2, 4096 cubed: f16 {f16:.0f} us, i8 {i8:.0f} us simulated, {f16 / i8:.2f} times")
    for epilogue in ("", "gelu %p form tanh"):
        report = sfumato.compile(matmul(8192, "f16", "f16", epilogue), "950").time()
        print(
            f"950, 8192 cubed {epilogue[:4]}: {report.time_us:.0f} us", report.workspace_bytes, "B"
        )


def decode():
    model = sfumato.load(CONFIGS / "llama-3-8b")
    for target, schemes in (
        ("910b2", ("w8a16", "w8a8", "w4a16")),
        ("950", ("w8a16", "w8a8", "fp8")),
    ):
        plain = sfumato.compile(model, target).time(DECODE).time_us
        print(f"Llama-3-8B on {target}: bf16 {plain:.0f} us simulated", flush=True)
        for scheme in schemes:
            report = sfumato.compile(model, target, quantize=scheme).time(DECODE)
            print(
                f"  {scheme:6}{report.time_us:6.0f} us, {plain / report.time_us:.2f} times as "
                f"fast, {report.hbm_bytes / 1e9:.2f} GB from HBM",
                flush=True,
            )


def cache():
    model = shortened("llama-3-8b", num_hidden_layers=4)
    for past in (1024, 4096):
        for kv_dtype in (None, "i8"):
            report = sfumato.compile(model, kv_dtype=kv_dtype).time(
                {"batch": 32, "seq": 1, "past": past}
            )
            print(
                f"4 layers of Llama-3-8B at batch 32, past {past}, cache in {kv_dtype or 'bf16'}: "
                f"{report.time_us:.0f} us simulated, attention {attention_us(report, 2):.0f} us",
                flush=True,
            )


def embeddings():
    tokenizer = Tokenizer(open_repository(MINILM))
    sentences = [
        np.array([tokenizer.encode(text, False)]) for text in [*PARAGRAPH.split(". "), PARAGRAPH]
    ]
    for file, target, scheme in (
        ("model", "910b2", "w8a16"),
        ("model", "910b2", "w8a8"),
        ("model", "950", "fp8"),
        ("model_quantized", "910b2", None),
    ):
        path, cosines = download(MINILM, f"onnx/{file}.onnx"), []
        program, session = (
            sfumato.compile(path, target, quantize=scheme),
            onnxruntime.InferenceSession(path),
        )
        for ids in sentences:
            x = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
            a, b = (h[0].mean(0) for h in (*program.run(x).outputs.values(), *session.run(None, x)))
            cosines.append(a @ b / np.linalg.norm(a) / np.linalg.norm(b))
        print(
            f"MiniLM {scheme or file}: worst cosine {min(cosines):.5f} of {len(cosines)}",
            flush=True,
        )


def tokens():
    ids = Tokenizer(open_repository(SMOL)).encode(PARAGRAPH, False)

    def logits(**options):
        """At each position, with the paragraph's own tokens before it."""
        generation = sfumato.generate(
            SMOL, ids[:1], forced=ids[1:], check=False, keep_logits=True, **options
        )
        return np.float64(generation.sequences[0].logits)[: len(ids) - 1]

    def perplexity(found):
        right = found[np.arange(len(found)), ids[1:]]
        return np.exp(np.mean(np.logaddexp.reduce(found, axis=1) - right))

    exact = logits(dtype="f32")
    print(f"SmolLM2 f32: perplexity {perplexity(exact):.2f}", flush=True)
    schemes = [{"quantize": scheme} for scheme in ("w8a16", "w8a8", "w4a16")]
    for options in ({"dtype": "bf16"}, {"kv_dtype": "i8"}, *schemes):
        found = logits(**options)
        same = found.argmax(1) == exact.argmax(1)
        print(
            f"SmolLM2 {options}: f32's token at {same.sum()} of {len(same)} positions, "
            f"perplexity {perplexity(found):.2f}",
            flush=True,
        )


def chips():
    model = sfumato.load(MINILM)
    dims = {"batch_size": 1, "sequence_length": 128}
    reports = {target: sfumato.compile(model, target, "f16").time(dims) for target in BUILT_IN}
    for target, report in reports.items():
        ratio = report.time_us / reports["910b2"].time_us
        print(
            f"MiniLM 1 x 128 in f16 on {target}: {report.time_us:.0f} us simulated, {ratio:.2f} of "
            f"910b2's; a core waits between kernels for {report.barrier_wait_us:.0f} us",
            flush=True,
        )


if __name__ == "__main__":
    for part in (matmuls, decode, cache, embeddings, tokens, chips):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            part()
