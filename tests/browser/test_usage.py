import asyncio
import time

import pytest
from playwright.async_api import expect

from tests.support.gateway import HELLO
from tests.support.keys import bearer, keys, printed
from tests.support.page import FOUR, fill_ledger, give_key
from tests.support.records import record
from tests.support.scripted import HANG, chunk
from thinkwire.core.record import RepairCost

pytestmark = [pytest.mark.engines, pytest.mark.asyncio(loop_scope="module")]
MARKUP = "<img src=x onerror=alert(1)>"


def thought(tokens, ended="model", **fields):
    counts = {"prompt_tokens": 7, "reasoning_tokens": tokens, "completion_tokens": tokens + 10}
    return record(**{"time": time.time(), "thinking_ended": ended} | counts | fields)


def tile(page, name):
    return page.locator(".tiles > div", has=page.get_by_text(name, exact=True)).locator("dd")


def figure(page, title):
    return page.locator("figure", has=page.get_by_text(title, exact=True))


async def refresh_until(page, name, *texts):
    """The ledger lags a moment behind."""
    for _ in range(100):
        await expect(page.locator(".tiles, #report h2")).to_be_visible()
        if await tile(page, name).all_text_contents() == list(texts):
            return
        await page.locator("#refresh").click()
    await expect(tile(page, name)).to_have_text(list(texts))


async def table_of(page, title):
    await expect(figure(page, title)).to_be_visible()
    rows = figure(page, title).locator("tbody tr")
    return await rows.evaluate_all(
        "(rows) => rows.map((row) => [...row.cells].map((cell) => cell.textContent))"
    )


async def test_the_plots_and_their_tables_hold_the_ledgers_sums(visit):
    await fill_ledger(
        thought(100, key="ann", cost=3.0, thinking_cost=2.0),
        thought(500, "budget", key=MARKUP, cost=1.0, thinking_cost=0.75),
        thought(120, key="ann", model=MARKUP),
    )
    page = await visit(view="usage")
    await expect(page.locator(".tiles dt + dd")).to_have_text(
        ["3", "0", "4.00", "2.75", "21", "720", "30", "–"]
    )
    by_model = await table_of(page, "Thinking and answer tokens by model")
    assert by_model == [["vllm/m", "600", "20"], [MARKUP, "120", "10"]]
    days = await table_of(page, "Thinking and answer tokens by day")
    assert (len(days), days[0][1:], days[-1][1:]) == (30, ["0", "0"], ["720", "30"])
    lengths = await table_of(page, "Requests by tokens of thinking")
    assert lengths == [["≤128", "1", "1"], ["≤256", "0", "0"], ["≤512", "1", "0"]]

    await page.get_by_label("Group by").select_option("key")
    assert await table_of(page, "Cost by key") == [["ann", "2.00", "1.00"], [MARKUP, "0.75", "0.25"]]
    endings = await table_of(page, "Requests by what ended the thinking")
    assert endings == [["the model", "2", "0"], ["the budget", "0", "1"]]
    bars = page.locator("figure", has_text="Cost by key").locator(".plot rect")
    await expect(bars).to_have_count(4)
    widths = await bars.evaluate_all("(bars) => bars.map((bar) => bar.width.baseVal.value)")
    assert [width / widths[1] for width in widths] == pytest.approx([2, 1, 0.75, 0.25])

    await page.locator("#only-model").select_option(MARKUP)
    await expect(page.locator(".tiles dt + dd")).to_have_text(["1", "0", "–", "–", "7", "120", "10", "–"])
    await expect(page.locator("main img")).to_have_count(0)
    await page.set_viewport_size({"width": 340, "height": 700})
    assert await page.evaluate("() => document.documentElement.scrollWidth") == 340


async def test_requests_from_before_a_price_are_said_to_have_none(visit):
    await fill_ledger(*(thought(10) for _ in range(5)), thought(10, cost=2.0, thinking_cost=1.0))
    page = await visit(view="usage")
    await expect(tile(page, "Cost")).to_have_text(["2.00", "No price for 5 of 6 requests: vllm/m"])


async def test_requests_whose_outcomes_were_not_summed_are_not_called_priced(visit):
    await fill_ledger(thought(10), thought(10, cost=2.0), then="DELETE FROM daily_outcomes")
    page = await visit(view="usage")
    await expect(tile(page, "Cost")).to_have_text(["2.00", "not known for 2 from before an upgrade"])


async def test_refusals_stand_apart_with_their_reasons(visit, upstream, through, refusals):
    refusals.append(401)
    rules = {"boss": ["--admin"], "poor": ["--max-spend", 0.5], "slow": ["--rpm", 1]}
    made = {name: (await asyncio.to_thread(keys, "create", name, *rules[name])).strip() for name in rules}
    upstream.chat(FOUR)
    gateway = through(price={"input": 1e5, "output": 1e5})
    callers = [("poor", "vllm/m"), ("poor", "vllm/m"), ("slow", "vllm/m"), ("slow", "vllm/m"), ("boss", "no")]
    statuses = [gateway.chat(model, headers=bearer(made[name])).status for name, model in callers]
    assert [*statuses, gateway.chat("vllm/m").status] == [200, 402, 200, 429, 404, 401]
    page = await visit(gateway, "usage")
    await give_key(page, made["boss"])

    await refresh_until(page, "Requests", "5", "3 failed, 0 cancelled, 0 cut at the token limit")
    for _ in range(100):
        if len(await table_of(page, "Refusals")) == 4:
            break
        await page.locator("#refresh").click()
    await expect(tile(page, "Cost")).to_have_text(["2.80", "All priced"])
    assert sorted(await table_of(page, "Refusals")) == [
        ["No key, or an unknown one (401)", "(no key)", "1"],
        ["No such model (404)", "boss", "1"],
        ["Over a rate limit (429)", "slow", "1"],
        ["The spending limit was reached (402)", "poor", "1"],
    ]
    assert await table_of(page, "Thinking and answer tokens by model") == [["vllm/m", "14", "4"]]
    await expect(page.locator("#only-model option")).to_have_text(["All", "vllm/m"])
    await expect(page.locator("#usage-scope")).to_contain_text("Everyone's usage, as the admin “boss”")


async def test_the_view_says_whose_usage_it_is_and_that_the_key_is_blocked(visit, refusals):
    refusals.append(401)
    rules = {"boss": "--admin", "ann": "--max-daily-spend=1", "bo": "--max-spend=9", "old": "--expires=0s"}
    made = {name: (await asyncio.to_thread(keys, "create", name, rules[name])).strip() for name in rules}
    await fill_ledger(*(thought(10, key=name, cost=2.0) for name in rules))
    blocked = "The key “ann” is blocked: it has spent 2.00 today (UTC), and its limit is 1.00."
    page = await visit(view="usage")
    for name, notices in {"ann": [blocked], "bo": [], "boss": [blocked]}.items():
        await give_key(page, made[name])
        await expect(page.locator("#usage-scope")).to_contain_text(f"“{name}”")
        await expect(page.locator(".blocked")).to_have_text(notices)
        await page.get_by_role("button", name="Key", exact=True).click()
    await page.keyboard.press("Escape")
    await page.locator("#only-key").select_option("old")
    await expect(page.locator("#usage-scope")).to_contain_text("The usage of the key “old”, as the admin")
    await expect(page.locator(".blocked")).to_have_text("The key “old” is blocked: it is expired.")


async def test_a_filter_outlasts_a_period_without_it_and_a_reload(visit):
    await fill_ledger(
        thought(100, key="ann", model="old", time=time.time() - 3 * 86400), thought(5, key="bo")
    )
    page = await visit(view="usage")
    await page.locator("#only-key").select_option("ann")
    await page.locator("#only-model").select_option("old")
    await page.get_by_label("Period").select_option("1")
    await expect(page.get_by_text("No requests to show")).to_be_visible()
    await page.reload()
    await expect(page.get_by_text("No requests to show")).to_be_visible()
    await page.get_by_label("Period").select_option("7")
    await expect(tile(page, "Thinking tokens").first).to_have_text("100")
    await expect(page.locator("#only-key")).to_have_value("ann")
    await expect(page.locator("#only-model")).to_have_value("old")


async def test_no_old_figure_shows_under_a_new_period(visit):
    await fill_ledger(thought(100, time=time.time() - 3 * 86400), thought(5))
    page = await visit(view="usage")
    await expect(tile(page, "Thinking tokens").first).to_have_text("105")
    held = asyncio.Queue()
    await page.route("**/v1/usage*", lambda route: held.put_nowait(route))
    await page.get_by_label("Period, in UTC days").select_option("1")
    await page.get_by_label("Group by").select_option("key")
    await expect(page.locator("#report")).to_have_text("Loading…")
    await held.get()
    await (await held.get()).continue_()
    await expect(tile(page, "Thinking tokens").first).to_have_text("5")


async def test_the_view_refreshes_by_itself_and_keeps_what_is_open(visit):
    await fill_ledger(thought(5))
    page = await visit(view="usage")
    await page.clock.install()
    await page.reload()
    await page.locator("#report summary").first.click()
    await fill_ledger(thought(6))
    await page.clock.fast_forward(15_000)
    await expect(tile(page, "Thinking tokens").first).to_have_text("11")
    await expect(page.locator("#report table").first).to_be_visible()


@pytest.mark.parametrize("by_button", [False, True])
async def test_a_refresh_keeps_the_scroll_position_and_the_focus(visit, by_button):
    await fill_ledger(thought(5, cost=1.0))
    page = await visit(view="usage")
    await page.set_viewport_size({"width": 375, "height": 600})
    await page.clock.install()
    await page.reload()
    days = figure(page, "Cost by day and model")
    await expect(days.locator(".plot svg")).to_be_visible()
    await days.locator("summary").press("Enter")
    await page.keyboard.press("Tab")
    place = "(table) => [Math.round(table.getBoundingClientRect().top), table.scrollTop]"
    await days.locator(".scrolls").evaluate("(table) => { table.scrollIntoView(); table.scrollTop = 90 }")
    await page.evaluate("() => scrollBy(0, -200)")
    before = await days.locator(".scrolls").evaluate(place)

    # These add cards above the place.
    await fill_ledger(*(thought(2, cost=1.0, repaired="loop") for _ in range(3)))
    await (page.locator("#refresh").dispatch_event("click") if by_button else page.clock.fast_forward(15_000))
    await expect(tile(page, "Thinking tokens").first).to_have_text("11")
    await expect(days.locator(".plot svg")).to_be_visible()
    await expect(days.locator(".scrolls")).to_be_focused()
    assert await days.locator(".scrolls").evaluate(place) == pytest.approx(before, abs=1)


async def test_the_page_and_the_command_give_the_same_figures_with_several_keys(visit):
    stop = {"early_stop": "on", "probe_tokens": 40, "billed_prompt_tokens": 7, "cached_tokens": 3}
    holdout = {"early_stop": "holdout", "probe_tokens": 40, "saved_tokens": 3000, "answer_changed": False}
    rescued = {"repaired": "tool_call", "dialect": "vllm", "repair_costs": {"tool_call": RepairCost(600)}}
    await fill_ledger(
        *(thought(50, "settled", key=key, **stop, **rescued) for key in ("ann", "bo", "cy", "bo", "cy")),
        thought(3050, key="dee", **holdout),
        thought(0, None, key="ann", outcome="error", status=429, error="rate_limit_exceeded"),
    )
    page = await visit(view="usage")
    said = await asyncio.to_thread(printed, "usage", "--by=key")
    lines = [line.split() for line in said.splitlines()]
    sums, done = (line[1:] for line in lines if line[:1] == ["total"])
    assert (sums[:2], done) == (["7", "1"], ["6", "0", "5", "3,000", "-", "43%"])
    assert "It saved about 14,760 tokens" in said.partition("all together")[2]
    await expect(tile(page, "Requests")).to_contain_text(["7", "1 failed"])
    await expect(tile(page, "Replies repaired")).to_have_text(["5", "Of 6; their calls took 3,000 tokens"])
    await expect(tile(page, "Prompt tokens").last).to_have_text("43% from the cache")
    await expect(tile(page, "Tokens saved by early stop").first).to_have_text("≈ 14,760")
    advice = await figure(page, "What to change").locator("p").text_content()
    assert "--tool-call-parser" in advice and advice in said

    await page.get_by_label("Group by").select_option("key")
    assert [row[:3] for row in await table_of(page, "Requests by key")] == [line[:3] for line in lines[1:5]]
    repairs = [
        [key, kind, count.split()[0], *cost] for key, kind, count, *cost in await table_of(page, "Repairs")
    ]
    assert [row[:4] for row in repairs] == [line[:4] for line in lines if line[1:2] == ["tool_call"]]


async def test_a_cancelled_reply_has_an_ending(visit, upstream, through):
    def cancel_after(*deltas):
        upstream.chat([*map(chunk, deltas), HANG])
        with gateway.streaming(messages=HELLO) as response:
            while b"Last" not in response.readline():
                pass

    gateway = through()
    cancel_after({"reasoning": "Last thought."})
    cancel_after({"reasoning": "Hm."}, {"content": "Last word"})
    page = await visit(gateway, "usage")
    await refresh_until(page, "Requests", "2", "0 failed, 2 cancelled, 0 cut at the token limit")
    endings = await table_of(page, "Requests by what ended the thinking")
    assert endings == [["the model", "1"], ["cancelling", "1"]]


async def test_each_plot_ranks_its_own_series(visit):
    dear = [thought(10, key=f"dear{at}", cost=10.0 + at) for at in range(7) for _ in range(2)]
    busy = [thought(10, key="busy", cost=0.01) for _ in range(9)]
    await fill_ledger(*dear, *busy, thought(9000, key="thinker", cost=0.01))
    page = await visit(view="usage")
    await page.get_by_label("Group by").select_option("key")
    costs = [*(f"dear{at}" for at in range(6, 0, -1)), "All others"]
    await expect(figure(page, "Cost by day and key").locator("li")).to_have_text(costs)
    for title in ("Requests by tokens of thinking", "Requests by what ended the thinking"):
        await expect(figure(page, title).locator("li")).to_contain_text(["busy", "thinker", "All others"])
        fills = figure(page, title).locator("li rect")
        assert len(set(await fills.evaluate_all("(all) => all.map((one) => one.getAttribute('fill'))"))) == 7
        assert sum(int(cell) for row in await table_of(page, title) for cell in row[1:]) == 24


async def test_long_names_leave_the_numbers_in_sight(visit):
    names = [f"vllm/{'W' * 120}-{size}" for size in ("8B", "32B")]
    await fill_ledger(*(thought(100, model=name, cost=1.0, thinking_cost=0.5) for name in names))
    page = await visit(view="usage")
    await expect(page.locator("#report summary")).to_have_count(6)
    for summary in await page.locator("#report summary").all():
        await summary.click()
    overflows = "(all) => all.filter((one) => one.scrollWidth > one.clientWidth).length"
    assert await page.locator("#report .scrolls").evaluate_all(overflows) == 0
    await expect(figure(page, "Cost by day and model").locator("li")).to_contain_text(["-32B", "-8B"])


async def test_early_stops_show_their_cost_and_claim_only_a_measured_saving(visit):
    stop = {"early_stop": "on", "probe_tokens": 10}
    holdout = {"early_stop": "holdout", "probe_tokens": 10, "saved_tokens": 200, "answer_changed": False}
    await fill_ledger(
        *(thought(50, "settled", **stop) for _ in range(3)),
        *(thought(250, **holdout) for _ in range(2)),
        thought(50, "settled", model="vllm/n", **stop),
    )
    page = await visit(view="usage")
    await expect(tile(page, "Tokens saved by early stop")).to_have_text(
        ["≈ 550", "Net; probes cost 60; not measured for 1 of 4 stops"]
    )
    assert await table_of(page, "Early stop") == [
        ["vllm/m", "3 of 5", "50", "≈ 550 (550 to 550)", "≈ 0% (0% to 66%)", "2 of 2"],
        ["vllm/n", "1 of 1", "10", "–", "–", "0 of 0"],
    ]
    await page.locator("#only-model").select_option("vllm/n")
    await expect(tile(page, "Tokens saved by early stop")).to_have_text(["–", "Not measured; probes cost 10"])
