"""Events for the page's tests, and ways to look at it."""

import numpy as np
from playwright.sync_api import expect

expect.set_options(timeout=60_000)

WINDOW = {"calibrator": {"method": "window"}}
MARKUP = '</script><!--<img src=x onerror="console.log(1)">$script &#=%2F'
ACCENT, RED, PURPLE = [0x35, 0x63, 0xE9], [0xD4, 0x2A, 0x3C], [0x8A, 0x4F, 0xD8]


def events(key, size, scale=1.0):
    labels = np.random.default_rng(size).normal(0, scale, size)
    return {"key": [key] * size, "prediction": np.zeros(size), "label": labels}


def joined(*batches):
    return {field: np.concatenate([each[field] for each in batches]) for field in batches[0]}


def region_rounds(first, count, growth=1):
    """A label a day for 40 shops. The errors of the ten in the region `eu` are `growth` times."""
    labels = np.random.default_rng(first).normal(size=(count, 40))
    labels[:, :10] *= growth
    return {
        "key": [f"shop-{index}" for index in range(40)] * count,
        "region": (["eu"] * 10 + ["us"] * 30) * count,
        "timestamp": 1767225600.0 + 86_400 * np.arange(first, first + count).repeat(40),
        "prediction": np.zeros(labels.size),
        "label": labels.ravel(),
    }


def pixels(figure, colour):
    """How many pixels of a chart have this colour, once it is drawn."""
    count = """async (canvas, colour) => {
        await new Promise(requestAnimationFrame);
        const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
        let found = 0;
        for (let i = 0; i < data.length; i += 4)
            found += data[i + 3] > 200 && colour.every((c, j) => Math.abs(data[i + j] - c) < 3);
        return found;
    }"""
    return figure.locator("canvas").evaluate(count, colour)


def domain(page, figure="#labels"):
    """The range of a chart's x axis."""
    return page.locator(f"{figure} chart-view").evaluate("chart => chart.spec.domain")


def drag(page, start, end):
    area = page.locator("#labels .u-over")
    area.drag_to(area, source_position={"x": start, "y": 99}, target_position={"x": end, "y": 99})
    expect(page.locator("#zoom")).to_have_text("Reset zoom")


def tone(page):
    return page.get_attribute("#verdict", "data-tone")
