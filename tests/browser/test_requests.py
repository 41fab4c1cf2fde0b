import re

import pytest
from playwright.async_api import expect

from tests.support.page import answered, ask, fill_ledger
from tests.support.records import MIDNIGHT, record
from tests.support.scripted import error, says, usage
from tests.support.thinker import thinker

pytestmark = [pytest.mark.engines, pytest.mark.asyncio(loop_scope="module")]
MARKUP = "<img src=x onerror=alert(1)>"


def told(page, name):
    return page.locator(f'#explanation dt:text-is("{name}") + dd')


async def test_a_reply_and_its_row_open_what_happened(visit, upstream, through):
    upstream.chat(thinker())
    page = await visit(through(budget=20, keep_text=True))
    await ask(page, MARKUP)
    await answered(page)
    await page.get_by_role("button", name="Explain").click()
    await expect(told(page, "Applied")).to_contain_text("limit=20, limit_is=budget")
    await page.keyboard.press("Escape")

    await page.get_by_role("link", name="Requests").click()
    await expect(page.locator("#recent td")).to_contain_text(["ok", "vllm/small", "the budget", "20"])
    await page.locator("#recent button").press("Enter")
    await expect(told(page, "Attempt 1")).to_have_text(re.compile(r"^vllm/small at 127.0.0.1:\d+, .*: cut$"))
    await expect(told(page, "Attempt 2")).to_have_text(re.compile("for the answer, .*: ok$"))
    await expect(told(page, "Message")).to_have_text(f"user: {MARKUP}")
    await expect(told(page, "Its answer")).to_have_text("It is 4")
    await expect(page.locator("dialog img")).to_have_count(0)


async def test_the_list_goes_back_page_by_page_and_an_id_is_looked_up(visit, refusals):
    refusals.append(404)
    refused = record(id="req_old", outcome="error", status=402, error="insufficient_quota", key=MARKUP)
    await fill_ledger(refused, *(record(time=MIDNIGHT + second) for second in range(1, 61)))
    page = await visit(view="requests")
    await expect(page.locator("#recent tbody tr")).to_have_count(50)
    await expect(page.locator("#recent tbody th").first).to_have_text("2026-12-25 00:01:00")
    await page.get_by_role("button", name="Show older").press("Enter")
    await expect(page.locator("#recent tbody tr")).to_have_count(61)
    await expect(page.locator("#recent button").nth(50)).to_be_focused()
    await expect(page.get_by_role("button", name="Show older")).to_be_hidden()
    await expect(page.locator("#recent tr").last).to_contain_text(MARKUP)

    for name, shown in ((" req_old ", "The spending limit was reached (402)"), ("a/b?", "no such request")):
        await page.get_by_label("A request's id").fill(name)
        await page.keyboard.press("Enter")
        await expect(page.get_by_role("dialog")).to_contain_text(shown)
        await page.get_by_role("button", name="Close").click()
    await page.set_viewport_size({"width": 340, "height": 700})
    assert await page.evaluate("() => document.documentElement.scrollWidth") == 340
    assert await page.locator("#recent .scrolls").evaluate("(one) => one.scrollWidth == one.clientWidth")


async def test_a_failure_says_why_and_whose_it_is(visit, upstream, refusals):
    refusals += [400, 401, 429]
    page = await visit()
    outcomes = {
        400: "The upstream refused the request (400)",
        401: "The upstream refused the gateway's key or account (401)",
        429: "Over the upstream's rate limit (429)",
    }
    for status, outcome in outcomes.items():
        upstream.chat(lambda body, status=status: error(status, MARKUP, code="rate_limit_exceeded"))
        await ask(page)
        await expect(page.locator(".reply .error").last).to_contain_text(f"HTTP {status}")
        assert ("from the upstream" in await page.locator(".reply .error").last.text_content()) == (
            status > 400
        )
        await expect(page.locator("#key-dialog")).to_be_hidden()
        await page.get_by_role("button", name="Explain").last.click()
        await expect(told(page, "Outcome")).to_have_text(outcome)
        await expect(told(page, "Why")).to_contain_text(MARKUP)
        await page.keyboard.press("Escape")
    upstream.chat(says([{"content": "Fo"}], "length", counts=usage(5, 1)))
    await ask(page)
    await answered(page)

    await page.get_by_role("link", name="Requests").click()
    listed = ["Cut at the token limit (length)", *reversed(outcomes.values())]
    await expect(page.locator("#recent th + td")).to_have_text(listed)
    await page.get_by_role("link", name="Usage").click()
    await expect(page.locator('[data-key="Failures"] tbody th')).to_have_text(list(outcomes.values()))


async def test_the_list_is_filtered_by_the_gateway(visit, refusals):
    refusals.append(400)
    await fill_ledger(
        record(key="ann", outcome="error", status=502, error="upstream_cut"),
        record(key=MARKUP, repaired="loop", time=MIDNIGHT + 1),
        record(key="ann", model="vllm/n", truncated=True, time=MIDNIGHT + 2),
        *(record(time=MIDNIGHT + 60 + second) for second in range(55)),
    )
    page = await visit(view="requests")
    times, filters = page.locator("#recent tbody th"), page.get_by_role("group", name="Filters")
    for label, choice, seconds in [
        ("Outcome", "error", [0]),
        ("Outcome", "length", [2]),
        ("Repair", "loop", [1]),
        ("Model", "vllm/n", [2]),
        ("Key", "ann", [2, 0]),
    ]:
        await filters.get_by_label(label).select_option(choice)
        await expect(times).to_have_text([f"2026-12-25 00:00:0{second}" for second in seconds])
        await filters.get_by_label(label).select_option("All")

    await filters.get_by_label("Key").select_option("(no key)")
    await page.get_by_role("button", name="Show older").click()
    await expect(times).to_have_count(55)
    for until, shown in (("soon", "must be a span"), ("2026-12-25 00:01:02", "2026-12-25 00:01:01")):
        await filters.get_by_label("Until").fill(until)
        await page.keyboard.press("Enter")
        await expect(page.locator("#recent")).to_contain_text(shown)
    await page.reload()
    await expect(times).to_have_count(2)
