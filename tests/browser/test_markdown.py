import pytest
from playwright.async_api import expect

from tests.support.page import answered, ask
from tests.support.scripted import says, usage

pytestmark = [pytest.mark.engines, pytest.mark.asyncio(loop_scope="module")]


async def shown(visit, upstream, *pieces, width=1280):
    upstream.chat(says([{"content": piece} for piece in pieces], counts=usage(5, 9)))
    page = await visit()
    await page.set_viewport_size({"width": width, "height": 700})
    await ask(page)
    await answered(page)
    return page


async def test_an_answer_is_the_same_whether_it_arrives_at_once_or_in_pieces(visit):
    page = await visit()
    render = """async (pieces) => {
      const { Markdown } = await import("./web/markdown/markdown.js");
      const root = document.createElement("div");
      const markdown = new Markdown(root);
      for (const piece of pieces) {
        markdown.write(piece);
        await markdown.end();
      }
      return root.innerHTML;
    }"""
    text = "# 😀\r\n\r\n1. a\n\n2. b\n\n$$\nx\n- 1\n$$\n| a |\n|-|\n| *b* |\n\nc"
    whole = await page.evaluate(render, [text])
    assert whole.startswith("<h3>😀</h3><ol><li>") and whole.endswith("</table></div><p>c</p>")
    assert await page.evaluate(render, [text[at : at + 3] for at in range(0, len(text), 3)]) == whole


async def test_an_answer_past_the_limit_of_one_request_is_shown_whole(visit, upstream):
    page = await shown(visit, upstream, f"*a* {'b' * 1000}\n\n" * 150, "So:\n", "c" * 100_001)
    await expect(page.locator(".answer em")).to_have_count(150)
    assert await page.locator(".answer p").last.text_content() == "So:\n" + "c" * 100_001


@pytest.mark.parametrize("refusals", [[503]])
async def test_an_answer_that_the_gateway_does_not_parse_is_shown_as_written(visit, upstream):
    upstream.chat(says([{"content": "It is *4*."}], counts=usage(5, 9)))
    page = await visit()
    await page.route("**/web/markdown", lambda route: route.fulfill(status=503))
    await ask(page)
    await expect(page.locator(".answer")).to_have_text("It is *4*.")


async def test_tex_is_typeset_unless_that_would_lose_something(visit, upstream):
    typeset = {
        "$$\nx^2\n- 1\n$$": "x2−1",
        r"\(\boxed{\text{<b>4</b>}}\)": "<b>4</b>",
        r"$50% \times 2$": "50%×2",
        r"\[\begin{aligned}a&=1\\b&=2\end{aligned}\]": "a=1b=2",
        r"$$1 \\ 2$$": "12",
        r"$\textbf{Sum: } 5$": "Sum: 5",
        r"\textbf{Done}": "Done",
        "the $n$th": "n",
        "$x^*$": "x∗",
    }
    written = [r"$\unknown{x}$", r"$\frac{1}{$", r"$\newcommand{\a}{x}\a$", r"$\eqref{usage}$"]
    written += ["$" + r"\sqrt" * 100 + " x$", "$$" + "x+" * 1000 + "x$$"]
    page = await shown(visit, upstream, "\n\n".join([*written, *typeset]))
    await expect(page.locator(".tex:has(math)")).to_have_text([*typeset.values()])
    await expect(page.locator(".tex:not(:has(math))")).to_have_text(written)
    await expect(page.locator("mtable").last.locator("mtr")).to_have_count(2)
    await expect(page.locator("mtd mtd").first).to_have_css("text-align", "right")
    await expect(page.locator("menclose")).to_have_css("border-top-style", "solid")
    await expect(page.locator("mtext b").first).to_have_css("font-weight", "700")


async def test_a_long_formula_wraps_on_a_phone_and_no_number_is_cut(visit, upstream):
    terms = " + ".join(str(1000 + number) for number in range(30))
    formulas = [f"${terms} = 30435$", rf"$\displaystyle {terms}$", f"$${terms}$$"]
    page = await shown(visit, upstream, "So " + " and ".join(formulas), width=360)
    hidden = """(numbers) => numbers.filter((number) => {
      const [own, answer] = [number, number.closest(".answer")].map((node) => node.getBoundingClientRect());
      return own.left < answer.left || own.right > answer.right;
    }).length"""
    await expect(page.locator("mn")).to_have_count(91)
    assert await page.locator("mn").evaluate_all(hidden) == 0


async def test_a_formula_that_cannot_wrap_scrolls_inside_its_line(visit, upstream):
    page = await shown(visit, upstream, rf"So $\frac{{{'123 + ' * 30}4}}{{5}}$.", width=360)
    to_end = """(math) => {
      math.scrollLeft = math.scrollWidth;
      const last = [...math.querySelectorAll("mn")].at(-2);
      return last.getBoundingClientRect().right <= math.closest(".answer").getBoundingClientRect().right + 1;
    }"""
    assert await page.locator("math").evaluate(to_end)


async def test_copied_code_keeps_its_blank_lines(visit, upstream):
    code = "def f():\n\n    pass\n\n\nf()"
    indented = "\n".join(f"    {line}" for line in code.split("\n"))
    page = await shown(visit, upstream, f"```python\n{code}\n```\n\nOr:\n\n{indented}\n\nDone.")
    await expect(page.locator(".answer pre")).to_have_count(2)
    for block in await page.locator(".answer pre").all():
        await block.select_text()
        await page.keyboard.press("ControlOrMeta+c")
        assert await page.evaluate("() => navigator.clipboard.readText()") == code


@pytest.mark.parametrize("width", [360, 1280])
async def test_typing_leaves_the_page_where_it_was_scrolled_to(visit, upstream, width):
    page = await shown(visit, upstream, "A line.\n\n" * 100, width=width)
    await page.get_by_label("Message").focus()
    await page.evaluate("() => scrollTo(0, 500)")
    await page.keyboard.type("And then?")
    await page.keyboard.press("Tab")
    assert await page.evaluate("() => scrollY") == 500


async def test_a_models_text_and_name_load_and_run_nothing(visit, upstream):
    elsewhere = f"{upstream.url}/leak"
    markup = f'<img src="{elsewhere}" onerror="window.ran=1"><script>window.ran=1</script>'
    lines = [
        markup,
        f'<iframe src="{elsewhere}"></iframe><style>@import "{elsewhere}";</style>',
        "[a](javascript:window.ran=1) [b](JaVaScRiPt:alert(1)) [c](data:text/html,x)",
        "[d](/v1/models) [e](//localhost/f)",
        f"![picture]({elsewhere}) [mail](mailto:a@localhost)",
        f'[quote]({elsewhere}"onmouseover="window.ran=1)',
        f"| {markup} |\n|-|\n| {markup} |",
        f"```{markup}\n{markup}\n```",
    ]
    upstream.lists(markup)
    upstream.chat(says([{"reasoning": markup}, {"content": "\n\n".join(lines)}], counts=usage(5, 9, 7)))
    page = await visit()
    await expect(page.locator(".models option").first).to_have_text(f"vllm/{markup}")
    await page.get_by_label("Message").fill(markup)
    await page.keyboard.press("Enter")
    await expect(page.locator(".status")).to_contain_text("in all")

    for part in (".question", ".thoughts", ".reply .model", ".answer"):
        await expect(page.locator(part)).to_contain_text(markup)
    await expect(
        page.locator("main :is(img, script, iframe, style, [onerror], [onmouseover])")
    ).to_have_count(0)
    links = await page.locator(".answer a").evaluate_all("(links) => links.map((link) => link.href)")
    assert {link for link in links if not link.startswith(elsewhere)} == {"mailto:a@localhost"}
    assert await page.evaluate("() => window.ran") is None
    assert not [path for path in upstream.paths if "leak" in path]
