import asyncio

import pytest
from playwright.async_api import expect

from tests.support.page import FOUR, answered, ask
from tests.support.scripted import RESET, chunk, error, says, usage
from tests.support.thinker import thinker

pytestmark = [pytest.mark.engines, pytest.mark.asyncio(loop_scope="module")]
LEFT_OUT = "Later turns leave out this reply"


def said(body):
    return [message["content"] for message in body["messages"]]


async def test_stop_cancels_the_upstream_and_only_answered_turns_are_sent_again(visit, upstream):
    upstream.chat(FOUR)
    page = await visit()
    await ask(page, "One")
    await answered(page)
    upstream.chat(thinker(pause=0.01))
    await ask(page, "Two")
    await expect(page.locator(".thoughts").last).to_contain_text("0 1")
    await page.get_by_role("button", name="Stop").click()
    await expect(page.get_by_text(LEFT_OUT).last).to_be_visible()
    assert await asyncio.to_thread(upstream.left.wait, 5)

    upstream.chat(FOUR)
    await ask(page, "Three")
    await answered(page)
    assert said(upstream.sent[-1]) == ["One", "Four.", "Three"]
    await page.get_by_role("button", name="New chat").click()
    await ask(page, "Anew")
    await answered(page)
    assert said(upstream.sent[-1]) == ["Anew"]


async def test_a_failed_question_returns_to_the_box_and_can_be_retried_elsewhere(visit, upstream, refusals):
    refusals.append(400)
    upstream.chat(lambda body: FOUR(body) if body["model"] == "large" else error(400, "Too long."))
    page = await visit()
    await ask(page, "One")
    await expect(page.get_by_text(LEFT_OUT)).to_be_visible()
    await expect(page.get_by_label("Message")).to_have_value("One")

    await page.locator(".models").first.select_option("vllm/large")
    await page.get_by_role("button", name="Retry").click()
    await answered(page)
    await expect(page.get_by_label("Message")).to_have_value("")
    await expect(page.locator(".question, .answer")).to_have_text(["One", "Four."])
    await ask(page, "Two")
    await answered(page)
    assert said(upstream.sent[-1]) == ["One", "Four.", "Two"]


@pytest.mark.parametrize(
    "broken", [[chunk({"content": "Half"}), 0.05, RESET], says([{"content": "Half"}], "length", usage(5, 1))]
)
async def test_a_reply_that_broke_off_is_sent_again_only_if_it_is_kept(visit, upstream, broken):
    upstream.chat(
        lambda body: FOUR(body) if said(body)[-1] != "One" else broken(body) if callable(broken) else broken
    )
    page = await visit()
    await ask(page, "One")
    await expect(page.get_by_text(LEFT_OUT)).to_be_visible()
    await ask(page, "Two")
    await answered(page)
    assert said(upstream.sent[-1]) == ["Two"]

    await page.get_by_role("button", name="Keep as it is").click()
    await ask(page, "Three")
    await answered(page)
    assert said(upstream.sent[-1]) == ["One", "Half", "Two", "Four.", "Three"]


async def test_a_double_click_does_one_thing(visit, upstream):
    upstream.chat(thinker(pause=0.01))
    page = await visit()
    box = page.get_by_label("Message")
    await box.fill("One")
    await page.locator(".models").first.select_option("vllm/small")
    await page.get_by_role("button", name="Send").dblclick(delay=40)
    await expect(page.locator(".thoughts")).to_contain_text("30 31")
    await box.fill("A draft")
    await page.get_by_role("button", name="Stop").dblclick(delay=40)
    await expect(page.locator(".status")).to_contain_text("Stopped")
    await expect(box).to_have_value("A draft")
    assert len(upstream.sent) == 1


async def test_each_side_is_sent_the_history_that_the_screen_shows_it(visit, upstream):
    upstream.chat(lambda body: says([{"content": body["model"]}], counts=usage(5, 1))(body))
    page = await visit()
    for question, both in (("One", False), ("Two", True), ("Three", False), ("Four", True)):
        await page.get_by_label("Side by side").set_checked(both)
        if both:
            await page.locator(".models").last.select_option("vllm/large")
        await ask(page, question)
        await answered(page)
    assert {body["model"]: said(body) for body in upstream.sent} == {
        "small": ["One", "small", "Two", "small", "Three", "small", "Four"],
        "large": ["One", "small", "Two", "large", "Three", "small", "Four"],
    }


async def test_after_back_the_tick_agrees_with_the_controls(visit):
    page = await visit()
    await page.get_by_label("Side by side").check()
    await page.goto("about:blank")
    await page.go_back()
    await expect(page.locator(".models option").first).to_be_attached()
    ticked = await page.get_by_label("Side by side").is_checked()
    await expect(page.get_by_role("slider")).to_have_count(1 + ticked)
