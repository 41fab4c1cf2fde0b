import asyncio
import time

import pytest
import pytest_asyncio
from playwright.async_api import expect

from tests.support.keys import bearer, keys
from tests.support.page import FOUR, answered, ask, fill_ledger, give_key
from tests.support.records import record
from tests.support.waiting import eventually

pytestmark = [pytest.mark.engines, pytest.mark.asyncio(loop_scope="module")]
STORED = "() => [Object.values(sessionStorage), localStorage.length, document.cookie]"


@pytest_asyncio.fixture(loop_scope="module")
async def key(refusals, upstream):
    refusals.append(401)
    upstream.chat(FOUR)
    return (await asyncio.to_thread(keys, "create", "ann")).strip()


async def test_a_key_is_asked_for_kept_in_the_tab_and_left_out_of_curl(visit, key):
    page = await visit()
    await expect(page.locator("label", has_text="API key")).to_be_visible()
    await give_key(page, key)
    await ask(page)
    await answered(page)
    assert await page.evaluate(STORED) == [[key], 0, ""]
    await page.get_by_role("button", name="Copy as curl").click()
    await expect(page.locator(".copy")).to_have_text("Copied")
    command = await page.evaluate("() => navigator.clipboard.readText()")
    assert "Bearer $THINKWIRE_API_KEY" in command
    assert key not in command


async def test_a_key_is_taken_as_it_was_pasted_and_a_typo_replaces_nothing(visit, key):
    page = await visit()
    for pasted in (f" Bearer {key} ", f'"{key}"', f"-H 'Authorization: bearer {key}'", f"x-api-key: {key}"):
        await give_key(page, pasted)
        await expect(page.get_by_role("dialog")).to_be_hidden()
        assert await page.evaluate(STORED) == [[key], 0, ""]
        await page.get_by_role("button", name="Key", exact=True).click()
    for typo, message in ((key[:-1], "unknown"), (f"{key} é", "one word of ASCII")):
        await give_key(page, typo)
        await expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text(message)
    await page.get_by_role("button", name="Cancel").click()
    await ask(page)
    await answered(page)


@pytest.mark.parametrize(
    ("command", "told"), [(["revoke", "ann"], "was revoked"), (["edit", "ann", "--expires=0s"], "expired")]
)
async def test_a_holder_learns_why_a_key_stopped_and_loses_no_question(visit, through, key, command, told):
    gateway = through()
    page = await visit(gateway)
    await give_key(page, key)
    await expect(page.locator(".models option").first).to_be_attached()
    await asyncio.to_thread(keys, *command)
    await asyncio.to_thread(eventually, lambda: gateway.send("/v1/models", None, bearer(key)).status == 401)
    await ask(page)
    await expect(page.get_by_role("dialog")).to_contain_text(f"This key {told}")
    await give_key(page, await asyncio.to_thread(keys, "create", "bo"))
    await expect(page.locator(".answer")).to_have_text("Four.")


async def test_a_forgotten_key_leaves_nothing_on_the_page(visit, key):
    page = await visit()
    await give_key(page, key)
    await ask(page, "A secret")
    await answered(page)
    await page.get_by_label("Message").fill("A draft")
    await page.get_by_role("link", name="Usage").click()
    await expect(page.locator("#report")).not_to_be_empty()
    await page.get_by_role("button", name="Key", exact=True).click()
    async with page.expect_response(lambda response: response.status == 401):
        await page.get_by_role("button", name="Forget key").click()
    await expect(page.get_by_role("dialog")).to_be_visible()
    content = await page.content()
    assert [text for text in ("A secret", "Four.", "vllm/", ">ann") if text in content] == []
    assert await page.locator("#prompt").input_value() == ""
    assert key not in str(await page.evaluate(STORED))


@pytest.mark.parametrize("revoked", [False, True])
async def test_a_change_of_key_leaves_nothing_of_the_earlier_ones(visit, through, key, revoked):
    boss = (await asyncio.to_thread(keys, "create", "boss", "--admin")).strip()
    await fill_ledger(record(key="zed", model="vllm/private", time=time.time(), prompt_tokens=5))
    gateway = through()
    page = await visit(gateway)
    await give_key(page, boss)
    await ask(page, "A secret")
    await answered(page)
    for view, select in (("Requests", "#requests-key"), ("Usage", "#only-key")):
        await page.get_by_role("link", name=view).click()
        await page.locator(select).select_option("zed")
    await expect(page.locator("#report")).to_contain_text("vllm/private")

    if revoked:
        await asyncio.to_thread(keys, "revoke", "boss")
        await asyncio.to_thread(
            eventually, lambda: gateway.send("/v1/models", None, bearer(boss)).status == 401
        )
    await page.locator("#refresh" if revoked else "#change-key").click()
    await give_key(page, key)
    await expect(page.locator("#usage-scope")).to_contain_text("The usage of the key “ann”")
    content = await page.content() + str(await page.evaluate(STORED))
    assert [
        text for text in ("A secret", "Four.", "vllm/private", ">zed", '"zed', ">boss") if text in content
    ] == []
