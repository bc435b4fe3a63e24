"""Drives the page in Chromium."""

import os
import shutil

import numpy as np
import pytest
from onnx_models import make_model, node, normal
from playwright.sync_api import sync_playwright

import sfumato

NAMES = ["</script><b>", "=1+1", "<img src=x onerror=alert(1)>"]


@pytest.fixture(scope="module")
def browser():
    if (chromium := shutil.which("chromium")) is None:
        assert not os.environ.get("CI"), "CI must install chromium"
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def opened(browser, tmp_path):
    """Afterwards, checks that the page complained of nothing and asked for nothing."""
    page, complaints, requests = browser.new_page(), [], []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)
    page.on("dialog", complaints.append)
    page.on("request", lambda request: requests.append(request.url))
    path = tmp_path / "page.html"

    def open_page(profile, title="model"):
        profile.save_html(path, title)
        assert path.stat().st_size < 10**7
        page.goto(path.as_uri())
        return page

    yield open_page
    page.close()
    assert (complaints, requests) == ([], [path.as_uri()])


def shown_range(page):
    return [float(word) for word in page.inner_text("#range").split()[::3]]


def column(page, number):
    return page.locator(f"#kernels tbody tr:visible td:nth-child({number})").all_inner_texts()


def test_zoom_select_and_sort(opened, minilm_path):
    program = sfumato.compile(minilm_path, dtype="f16")
    profile = program.profile(dims={"batch_size": 1, "sequence_length": 128})
    page, report = opened(profile), profile.report
    assert shown_range(page) == pytest.approx([0, report.time_us], abs=0.01)
    assert "summarised" in page.inner_text("#note")

    def picture():
        return page.evaluate("document.getElementById('timeline').toDataURL()")

    before, box = picture(), page.locator("#ruler").bounding_box()
    page.mouse.move(box["x"] + 600, box["y"] + 30)
    page.mouse.wheel(0, -300)
    page.wait_for_function("() => !document.getElementById('range').value.startsWith('0.000')")
    start, end = shown_range(page)
    assert end - start < report.time_us / 2
    assert picture() != before
    page.mouse.down()
    page.mouse.move(box["x"] + 500, box["y"] + 30)
    page.mouse.up()
    assert shown_range(page)[0] > start

    kernel = next(k for k in report.kernels[20:] if k.name == "flash_attention")
    page.click("#zoom-all")
    middle = (kernel.start_us + kernel.time_us / 2) / report.time_us
    page.mouse.click(box["x"] + 170 + middle * (box["width"] - 170), box["y"] + 30)
    assert page.inner_text("#selected") == kernel.name
    assert page.inner_text("#nodes").splitlines() == kernel.nodes
    assert page.locator("#details meter").count() >= 4
    page.click("#zoom-kernel")
    start, end = shown_range(page)
    assert start < kernel.start_us < end < start + 1.3 * kernel.time_us
    height = page.locator("#timeline").bounding_box()["height"]
    page.check("#all-cores")
    assert page.locator("#timeline").bounding_box()["height"] > 10 * height

    times = sorted(round(k.time_us, 2) for k in report.kernels)
    for expected in (times[::-1], times):
        page.click("th:has-text('time')")
        assert list(map(float, column(page, 3))) == pytest.approx(expected, abs=0.011)
    page.fill("#filter", "layer.3/attention/self/query")
    page.click("#kernels tbody tr:visible")
    assert "/encoder/layer.3/attention/self/query/MatMul" in page.inner_text("#nodes")
    assert page.locator("#roofline circle").count() == len(report.kernels)
    page.click(".frame:has-text('matmul_erf')")
    assert page.inner_text("#selected") == "matmul_erf"


def test_odd_names_stay_text(opened):
    nodes = [
        node("MatMul", f"{a} w", b, name=n) for a, b, n in zip("xab", "aby", NAMES, strict=True)
    ]
    model = make_model(nodes, {"x": (np.float32, [NAMES[0], 16])}, {"w": normal(16, 16)})
    page = opened(sfumato.compile(model).profile(dims={NAMES[0]: 3}), NAMES[2])
    assert column(page, 10) == NAMES
    page.click("#kernels tbody tr")
    assert (page.inner_text("#nodes"), page.inner_text("h1")) == (NAMES[0], NAMES[2])
    assert page.locator("b, img").count() == 0


@pytest.mark.slow
def test_a_model_with_no_kernel(opened):
    page = opened(sfumato.compile(make_model([node("Identity", "x")], {"x": normal(0)})).profile())
    page.click("#zoom-in")
    assert column(page, 1) == []
