"""Drives the page in Chromium."""

import os
import re
import shutil

import families
import numpy as np
import pytest
from onnx_models import make_model, node, normal
from playwright.sync_api import sync_playwright

import sfumato

LAPTOP = {"width": 1280, "height": 720}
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
    page, complaints, requests = browser.new_page(viewport=LAPTOP), [], []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)
    page.on("dialog", complaints.append)
    page.on("request", lambda request: requests.append(request.url))
    path = tmp_path / "page.html"

    def open_page(profile, title="model", beside=None):
        profile.save_html(path, title, beside)
        assert path.stat().st_size < 10**7
        page.goto(path.as_uri())
        page.wait_for_selector("[data-ready]")
        return page

    yield open_page
    page.close()
    assert (complaints, requests) == ([], [path.as_uri()])


def shown_range(page):
    return [float(word) for word in page.inner_text("#range").split()[::3]]


def open_tab(page, title):
    page.get_by_role("tab", name=title).click()


def column(page, table, number):
    return page.locator(f"#{table} tbody tr:visible td:nth-child({number})").all_inner_texts()


def picture(page):
    return page.evaluate("document.getElementById('timeline').toDataURL()")


def tips_along(page, row, count=25):
    """What hovering shows along one of the tracks that are in view."""
    box = page.locator("#timeline").bounding_box()
    tips = set()
    for x in np.linspace(200, box["width"] - 5, count):
        page.mouse.move(box["x"] + x, box["y"] + 16 * row + 8)
        tips.add(page.inner_text("#tip"))
    return tips


@pytest.fixture(scope="module")
def minilm(minilm_path):
    program = sfumato.compile(minilm_path, dtype="f16")
    return program.profile(dims={"batch_size": 1, "sequence_length": 128})


def test_it_opens_on_the_costliest_kernel_with_totals_that_add_up(opened, minilm):
    page, report = opened(minilm), minilm.report
    assert page.evaluate("document.documentElement.scrollHeight") <= LAPTOP["height"]
    assert page.evaluate("document.documentElement.scrollWidth") <= LAPTOP["width"]
    on_cores = [x for x in minilm.by_kernel if x.name in {row.name for row in report.kernels}]
    assert page.inner_text("#selected") == max(on_cores, key=lambda total: total.time_us).name
    assert page.inner_text("#schedule").startswith("#graph.schedule<")
    for level, start in (("graph", "graph.fusion"), ("tile", "tile."), ("aicore", "aicore.kernel")):
        open_tab(page, f"{level} IR")
        assert start in page.inner_text("#listings")

    for tab, table in (("By kernel", "by-kernel"), ("By layer", "by-layer")):
        open_tab(page, tab)
        assert {"prefetch", "between kernels"} <= set(column(page, table, 1))
        for number, whole in ((4, report.time_us), (6, report.hbm_bytes / 1e6)):
            assert sum(map(float, column(page, table, number))) == pytest.approx(whole, abs=0.06)
    page.click("#by-layer tr:has-text('between kernels')")
    assert re.search(r"ended by \w+ on (cube|vector) \d+, in \w+", page.inner_text("#waits"))

    open_tab(page, "Flame graph")
    largest = minilm.by_kernel[0]
    frame = page.locator("button.frame").get_by_text(largest.name, exact=True)
    share = frame.bounding_box()["width"] / page.locator("#flame").bounding_box()["width"]
    assert share == pytest.approx(largest.path_us / report.time_us, abs=0.005)
    frame.click()
    assert page.inner_text("#selected") == largest.name
    assert page.locator("#roofline circle").count() == len(report.kernels)


def test_each_run_shows_its_own_nodes_waits_and_figures(opened, minilm):
    page, report = opened(minilm), minilm.report
    kernel = [row for row in report.kernels if row.name == "flash_attention"][5]
    open_tab(page, "Runs")
    box = page.locator("#ruler").bounding_box()
    middle = (kernel.start_us + kernel.time_us / 2) / report.time_us
    page.mouse.click(box["x"] + 160 + middle * (box["width"] - 160), box["y"] + 40)
    assert page.inner_text("#nodes").splitlines() == kernel.nodes
    assert f"{kernel.start_us:.3f} to" in page.inner_text("#details")
    assert "The last to finish is" in page.inner_text("#waits")
    row, panel = (page.locator(x).bounding_box() for x in ("#kernels .selected", "#panels"))
    assert panel["y"] < row["y"] < panel["y"] + panel["height"] - row["height"]

    page.click("#zoom-kernel")
    start, end = shown_range(page)
    assert start < kernel.start_us < end < start + 1.3 * kernel.time_us
    tips = tips_along(page, 0) | tips_along(page, 3)
    own = [tip.partition("ended by")[0] for tip in tips if "\nflash_attention, " in tip]
    assert own
    for tip in own:
        assert "layer.5" in tip
        assert re.search(r"\d to [\d.]+ µs", tip)
    assert any(re.search(r"waits for .*ended by \w+ on \w+ \d+", tip, re.DOTALL) for tip in tips)

    times = sorted(round(row.time_us, 2) for row in report.kernels + report.tasks)
    for expected in (times[::-1], times):
        page.click("#kernels th:has-text('time')")
        assert list(map(float, column(page, "kernels", 3))) == pytest.approx(expected, abs=0.011)
    page.fill("#filter", "layer.3/attention/self/query")
    page.click("#kernels tbody tr:visible")
    assert "/encoder/layer.3/attention/self/query/MatMul" in page.inner_text("#nodes")


def test_the_wheel_the_keys_and_the_dark_theme(opened, minilm):
    page, whole_us = opened(minilm), minilm.report.time_us
    assert "summarised" in page.inner_text("#note")
    page.check("#all-cores")
    box = page.locator("#tracks").bounding_box()
    page.mouse.move(box["x"] + 500, box["y"] + 40)
    page.mouse.wheel(0, 300)
    page.wait_for_function("() => document.getElementById('tracks').scrollTop > 0")
    assert shown_range(page) == pytest.approx([0, whole_us], abs=0.01)
    page.keyboard.down("Control")
    page.mouse.wheel(0, -300)
    page.keyboard.up("Control")
    page.wait_for_function("() => !document.getElementById('range').value.startsWith('0.000')")
    start, end = shown_range(page)
    assert end - start < whole_us / 2
    page.mouse.down()
    page.mouse.move(box["x"] + 400, box["y"] + 40)
    page.mouse.up()
    assert shown_range(page)[0] > start

    page.keyboard.press("0")
    page.keyboard.press("+")
    page.keyboard.press("ArrowRight")
    assert shown_range(page) == pytest.approx([0.35 * whole_us, 0.85 * whole_us], abs=0.01)
    page.focus("#by-kernel .selected")
    names = column(page, "by-kernel", 1)
    below = names[names.index(page.inner_text("#selected")) + 1]
    page.keyboard.press("ArrowDown")
    assert page.inner_text("#selected") == below

    reached = None
    for _ in range(12):
        page.keyboard.press("]")
        start, end = map(
            float, re.search(r"([\d.]+) to ([\d.]+)", page.inner_text("#step")).groups()
        )
        assert reached is None or start == pytest.approx(reached, abs=0.0011)
        reached = end

    light = picture(page)
    page.emulate_media(color_scheme="dark")
    page.wait_for_selector("[data-theme=dark]")
    assert picture(page) != light
    colours = page.evaluate(
        "(({color, backgroundColor}) => [color, backgroundColor])(getComputedStyle(document.body))"
    )
    text, ground = (sum(map(int, re.findall(r"\d+", colour))) / 3 for colour in colours)
    assert (text > 200, ground < 40) == (True, True)


@pytest.mark.slow
def test_two_chips_beside_one(opened, tmp_path):
    config = families.CONFIGS["qwen3_moe"]
    model = families.save_checkpoint(tmp_path / "m", config, families.random_tensors(config))
    inputs = {"input_ids": np.array([[1, 5, 9]])}
    profile = sfumato.compile(model, chips=2).profile(inputs)
    alone = sfumato.compile(model).time(inputs=inputs)
    page = opened(profile, beside=alone)
    gains = column(page, "beside", 4)
    gain_us = alone.time_us - profile.report.time_us
    assert sum(map(float, gains)) == pytest.approx(gain_us, abs=0.005 * len(gains))
    open_tab(page, "Chips")
    assert "2 kinds of chip: 0; 1" in page.inner_text("#kinds")
    moved = [int(column(page, "links", number)[0]) for number in (3, 4)]
    assert sum(moved) == profile.report.link_bytes


def test_odd_names_stay_text(opened):
    nodes = [
        node("MatMul", f"{a} w", b, name=n) for a, b, n in zip("xab", "aby", NAMES, strict=True)
    ]
    model = make_model(nodes, {"x": (np.float32, [NAMES[0], 16])}, {"w": normal(16, 16)})
    profile = sfumato.compile(model).profile(dims={NAMES[0]: 3})
    page = opened(profile, NAMES[2], profile)
    open_tab(page, "Runs")
    assert column(page, "kernels", 9)[:3] == NAMES
    page.click("#kernels tbody tr")
    assert (page.inner_text("#nodes"), page.inner_text("h1")) == (NAMES[0], NAMES[2])
    page.keyboard.press("f")
    assert any(NAMES[0] in tip for tip in tips_along(page, 0, 10))
    assert page.locator("b, img").count() == 0


@pytest.mark.slow
def test_a_model_with_no_kernel(opened):
    page = opened(sfumato.compile(make_model([node("Identity", "x")], {"x": normal(0)})).profile())
    for key in "+]fn":
        page.keyboard.press(key)
    assert column(page, "by-kernel", 1) == ["between kernels"]
