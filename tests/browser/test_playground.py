import asyncio
import re

import pytest
from playwright.async_api import expect

from tests.support.scripted import RESET, chunk, error, says, usage
from tests.support.thinker import thinker
from thinkwire.reasoning.cap.limits import CLOSING_PHRASE

pytestmark = [pytest.mark.engines, pytest.mark.asyncio(loop_scope="module")]
FOUR = says([{"reasoning": "Two and two."}, {"content": "Four."}], counts=usage(5, 9, 7))


async def ask(page, question="What is 2 + 2?"):
    await expect(page.locator("#send")).to_be_visible()
    await expect(page.locator(".lane option").first).to_be_attached()
    await page.get_by_label("Message").fill(question)
    await page.keyboard.press("Enter")


async def test_answer_now_ends_the_thinking_and_the_count_becomes_exact(visit, upstream):
    upstream.chat(thinker(pause=0.01))
    page = await visit()
    await ask(page)
    await expect(page.locator(".thoughts")).to_contain_text("0 1 2 3")
    await expect(page.locator(".meter")).to_have_text(re.compile(r"^≈ \d+ tokens · \d+\.\d s$"))
    await page.get_by_role("button", name="Answer now").press("Enter")

    await expect(page.locator(".status")).to_contain_text("Thinking ended by Answer now · count: token_ids")
    await expect(page.locator(".answer")).to_have_text("It is 4")
    words = (await page.locator(".thoughts").inner_text()).removesuffix(CLOSING_PHRASE).split()
    await expect(page.locator(".meter")).to_have_text(re.compile(f"^{len(words)} tokens"))
    await page.locator(".thinking summary").press("Enter")
    await expect(page.locator(".thoughts")).to_be_hidden()


async def test_two_lanes_keep_their_own_model_and_budget(visit, upstream):
    upstream.chat(thinker())
    page = await visit()
    await page.get_by_label("Side by side").check()
    await page.locator(".lane select").last.select_option("vllm/large")
    for slider, steps in zip(await page.get_by_role("slider").all(), (1, 2), strict=True):
        for key in ["Home", *["ArrowRight"] * steps]:
            await slider.press(key)
    await ask(page)

    await expect(page.locator(".status")).to_contain_text(["ended by the budget"] * 2)
    await expect(page.locator(".reply .model")).to_have_text(["vllm/small", "vllm/large"])
    await expect(page.locator(".meter")).to_contain_text(["16 tokens", "32 tokens"])
    await page.set_viewport_size({"width": 340, "height": 700})
    assert await page.evaluate("() => document.documentElement.scrollWidth") == 340


async def test_stop_cancels_the_upstream_and_only_answered_turns_are_sent_again(visit, upstream):
    upstream.chat(FOUR)
    page = await visit()
    await ask(page, "One")
    await expect(page.locator(".status")).to_contain_text("in all")
    upstream.chat(thinker(pause=0.01))
    await ask(page, "Two")
    await expect(page.locator(".thoughts").last).to_contain_text("0 1")
    await page.get_by_role("button", name="Stop").click()
    await expect(page.locator(".status").last).to_contain_text("Stopped")
    assert await asyncio.to_thread(upstream.left.wait, 5)

    upstream.chat(FOUR)
    await ask(page, "Three")
    await expect(page.locator(".status").nth(2)).to_contain_text("in all")
    assert [message["content"] for message in upstream.sent[-1]["messages"]] == ["One", "Four.", "Three"]
    await page.get_by_role("button", name="New chat").click()
    await ask(page, "Anew")
    await expect(page.locator(".status")).to_contain_text("in all")
    assert upstream.sent[-1]["messages"] == [{"role": "user", "content": "Anew"}]


async def test_the_curl_command_repeats_the_request_in_a_real_shell(visit, upstream):
    upstream.chat(FOUR)
    question = "It's \"$HOME\" `echo a` $(echo b) \\n !! ''\nsecond line 思"
    page = await visit()
    await ask(page, question)
    await expect(page.locator(".status")).to_contain_text("in all")
    await page.get_by_role("button", name="Copy as curl").click()
    await expect(page.locator(".copy")).to_have_text("Copied")
    command = await page.evaluate("() => navigator.clipboard.readText()")

    shell = await asyncio.create_subprocess_shell(command, stdout=asyncio.subprocess.PIPE)
    assert b"Four." in (await shell.communicate())[0]
    assert [body["messages"] for body in upstream.sent] == [[{"role": "user", "content": question}]] * 2


async def test_errors_are_shown_with_the_text_that_came_before_them(visit, upstream, refusals):
    refusals.append(400)
    upstream.chat(lambda body: error(400, "The prompt is <b>too long</b>."))
    page = await visit()
    await ask(page)
    await expect(page.get_by_role("alert")).to_contain_text("The prompt is <b>too long</b>. (HTTP 400)")

    upstream.chat([chunk({"reasoning": "Hm."}), chunk({"content": "Half an"}), 0.05, RESET])
    await ask(page)
    await expect(page.get_by_role("alert")).to_have_count(2)
    await expect(page.locator(".answer").last).to_have_text("Half an")
    await expect(page.locator(".status").last).to_contain_text("Failed")


async def test_a_budget_that_the_provider_cannot_keep_is_reported(visit, upstream, through):
    upstream.lists("o3")
    upstream.chat(says([{"content": "Four."}], counts=usage(5, 9, 7)))
    gateway = through("openai", {"api_key": "unused"})
    page = await visit(gateway)
    await page.get_by_role("slider").press("ArrowLeft")
    await ask(page)
    headers = gateway.chat("openai/o3", stream=True, reasoning={"max_tokens": 32768}).headers
    await expect(page.locator(".notices")).to_contain_text(
        f"Ignored by this model: {headers['thinkwire-ignored']}"
    )


async def test_the_theme_follows_the_system_until_it_is_switched(visit):
    page = await visit()
    await page.emulate_media(color_scheme="dark")
    await expect(page.locator("body")).to_have_css("background-color", "rgb(18, 18, 24)")
    await page.get_by_label("Switch between light and dark").click()
    await page.reload()
    await expect(page.locator("body")).to_have_css("background-color", "rgb(246, 246, 249)")
