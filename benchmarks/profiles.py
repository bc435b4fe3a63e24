"""Times `--try` and the page, and checks the critical path and the advice. It needs chromium.

python benchmarks/profiles.py
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

import sfumato
from sfumato.frontends.huggingface.repository import download

ROOT = Path(__file__).parent.parent
sys.path.append(str(ROOT / "tests"))

# The time from a key or a click until the frame that shows its effect has been drawn.
ANSWER_MS = """async ([selector, number]) => {
  const start = performance.now();
  document.querySelectorAll(selector)[number].click();
  await new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)));
  return performance.now() - start;
}"""


def print_path(name: str, profile: sfumato.Profile) -> None:
    named = 1 - profile.critical_path.get("unknown", 0.0) / profile.report.time_us
    print(f"{name}: {named:.1%} of the critical path has a named cause", flush=True)


def try_on_minilm() -> None:
    model = sfumato.load(download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    start = time.perf_counter()
    program = sfumato.compile(model, dtype="f16")
    profile = program.profile(program.random_inputs({"batch_size": 1, "sequence_length": 128}))
    advice = profile.try_advice()
    seconds = time.perf_counter() - start
    print_path("MiniLM", profile)
    print(f"  --try takes {seconds:.0f} s, from {profile.report.time_us:.2f} simulated us")
    for entry in advice:
        print(f"  {entry.tried_us:.2f} us: {' '.join(entry.flags or ())}")


def slowest_answer_ms(page: Page) -> float:
    clicks = [("#zoom-in", 0)] * 4 + [("#zoom-all", 0), ("#path-on", 0), ("#zoom-all", 0)]
    clicks += [("#by-kernel tbody tr", number) for number in range(4)]
    clicks += [("#all-cores", 0), ("#zoom-in", 0), ("#zoom-out", 0)]
    return max(page.evaluate(ANSWER_MS, click) for click in clicks)


def page_of_a_large_step() -> None:
    program = sfumato.compile(ROOT / "examples/configs/llama-3-8b")
    profile = program.profile(dims={"batch": 1, "seq": 1, "past": 1024})
    print_path("a decode step of Llama-3-8B", profile)
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        path = Path(folder, "page.html")
        profile.save_html(path)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 720})
        start = time.perf_counter()
        page.goto(path.as_uri())
        page.wait_for_selector("[data-ready]")
        seconds = time.perf_counter() - start
        print(
            f"  its page has {path.stat().st_size / 1e6:.1f} MB, opens in {seconds:.1f} s, and "
            f"answers in at most {slowest_answer_ms(page):.0f} ms"
        )


def slowed_programs() -> None:
    from slowed_programs import SLOWED, judged

    for name, slowed in SLOWED.items():
        outcome = judged(slowed)
        print(
            f"{name}: {outcome.good_us:.1f} to {outcome.slow_us:.1f} us; the first advice is "
            f"{outcome.first.cause}, and --try wins back {outcome.won_back:.0%}"
        )


if __name__ == "__main__":
    try_on_minilm()
    page_of_a_large_step()
    experts = sfumato.compile(ROOT / "examples/configs/deepseek-v2-lite", chips=2)
    print_path("DeepSeek-V2-Lite on two chips", experts.profile(dims={"batch": 2, "seq": 1}))
    slowed_programs()
