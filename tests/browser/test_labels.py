"""What a reply's card in the playground says of its thinking."""

import pytest
from playwright.async_api import expect

from tests.support.page import answered, ask
from tests.support.scripted import error, says, usage
from tests.support.settler import settler

pytestmark = [pytest.mark.engines, pytest.mark.asyncio(loop_scope="module")]


async def test_no_budget_is_shown_where_there_was_no_thinking(visit, upstream, through):
    upstream.lists("qwen3")
    upstream.chat(says([{"content": "Four."}], counts=usage(5, 2)))
    page = await visit(through(budget=2000))
    await ask(page)
    await answered(page)
    await page.get_by_label("Thinking budget").first.press("Home")
    await ask(page)
    await answered(page)
    await expect(page.locator(".budget:visible")).to_have_text(["Thinking off"])
    assert "budget" not in (await page.locator("#turns").inner_text()).lower()


async def test_probes_that_failed_are_said_to_have(visit, upstream):
    upstream.lists("qwen3")
    thinks = settler(lambda words: ("7", 0.999))
    upstream.chat(lambda body: error(500, "No") if body.get("logprobs") else thinks(body))
    page = await visit()
    await page.get_by_label("Early stop").first.select_option("On")
    await ask(page)
    await expect(page.locator(".settled")).to_contain_text("got no reply")
