import re

import pytest
from playwright.async_api import expect

from tests.support.gateway import serving
from tests.support.hub import local_hub
from tests.support.think_model import APPLES, think_model

pytestmark = [pytest.mark.engines, pytest.mark.asyncio(loop_scope="module")]


@pytest.mark.parametrize("refusals", [[503]])
async def test_the_page_shows_the_download_and_then_offers_the_model(visit, upstream, tmp_path, monkeypatch):
    # The page sends no temperature, and this model may sample the closer as its first token.
    greedy = "models.'embedded/*'.sampling.thinking = { temperature = 0 }"
    (tmp_path / "t.toml").write_text(f"embedded = {{ model = 'org/m', threads = 1 }}\n{greedy}")
    flags = f"--config={tmp_path / 't.toml'}", f"--upstream=x={upstream.url}"
    with local_hub(tmp_path / "hf", monkeypatch) as hub:
        hub.repos["org/m"] = {"m.gguf": think_model().gguf.read_bytes()}
        hub.flowing.clear()
        with serving(*flags) as (_, gateway):
            page = await visit(gateway)
            half = re.compile(r"The model is being downloaded: [1-4]\d% of 145 MB")
            await expect(page.locator("#engine")).to_contain_text(half, timeout=30_000)
            assert 0 < await page.get_by_role("progressbar").evaluate("bar => bar.position") < 0.5
            await expect(page.locator(".models").first.locator("option")).to_have_text(["x/small", "x/large"])

            hub.flowing.set()
            await expect(page.locator("#engine")).to_be_hidden(timeout=30_000)
            await page.locator(".models").first.select_option("embedded/org/m")
            await page.get_by_label("Message").fill(APPLES)
            await page.keyboard.press("Enter")
            await expect(page.locator(".thoughts")).not_to_be_empty(timeout=30_000)
            await page.keyboard.press("Escape")
