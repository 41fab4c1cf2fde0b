import pytest

from thinkwire.server.markdown.tree import render

UNTOUCHED = [
    "__init__, __a__ and __b__, a_b_c",
    "2*3*4, 2 * 3 * 4, (a)*(b)*c, (a)**2 + (b)**2, x^*, y^*",
    r"(a)_{i} + (b)_{j} \\ \\host\share",
    "$5 or $6, 5 $ or 6 $, $ 5 or $ 6, $5-$10, $HOME/$USER, ${a}${b}, US$ 1 and US$ 2, $$$",
    r"$PATH:$HOME, $foo$bar, $a+$s, $(pwd)/$(date), $HOME\bin;$PATH",
    "[Answer]: 42",
    "One line\nand <b>another</b>",
    "[a](javascript:b) [c](/v1/models)",
]
CASES = {
    "# One\n## *Two*\n#three": "<h3>One</h3><h4><em>Two</em></h4><p>#three</p>",
    "**a *b* c** ~~d~~ _e_ __f g__": "<p><strong>a <em>b</em> c</strong> <s>d</s> <em>e</em> "
    "<strong>f g</strong></p>",
    "**答案：**是，就是**“四”**": "<p><strong>答案：</strong>是，就是<strong>“四”</strong></p>",
    "**$5** or **$6**, \\*d\\*, **e": "<p><strong>$5</strong> or <strong>$6</strong>, *d*, **e</p>",
    **{text: f"<p>{text}</p>" for text in UNTOUCHED},
    "`*a*` ``b`c`` `d|e`": "<p><code>*a*</code> <code>b`c</code> <code>d|e</code></p>",
    "a\n\n* * *\nb": "<p>a</p><hr></hr><p>b</p>",
    "3. a\n   - b\n\n4. c": '<ol start="3"><li><p>a</p><ul><li><p>b</p></li></ul></li><li><p>c</p></li></ol>',
    "> a\n> > b\n\nc": "<blockquote><p>a</p><blockquote><p>b</p></blockquote></blockquote><p>c</p>",
    "````md\n# a\n\n```\n````\nb": "<pre><code># a\n\n```</code></pre><p>b</p>",
    "a\n\n    $b$\n\n    *c*\nd": "<p>a</p><pre><code>$b$\n\n*c*</code></pre><p>d</p>",
    "| a | b |\n|---|--:|\n| c\\|`d|e` | 1 | 2 |": "<div><table><thead><tr><th>a</th>"
    '<th style="text-align:right">b</th></tr></thead><tbody><tr><td>c|<code>d|e</code></td>'
    '<td style="text-align:right">1 | 2</td></tr></tbody></table></div>',
    "[a](http://localhost/b_(c)) http://localhost/d.": '<p><a href="http://localhost/b_(c)">a</a> '
    '<a href="http://localhost/d">http://localhost/d</a>.</p>',
    "![](http://localhost/a)": '<p><a href="http://localhost/a">http://localhost/a</a></p>',
}
INLINE = ["$a_1 * b_2 * c$", "$ x = *y* $", r"\(a \\ b\_c \|d\|\)", r"\[ *a* \]", r"$$\$5 *a*$$", "$x^*$"]
BLOCKS = ["$$\nx\n- 1\n\n# 2\n> 3\n$$", "\\[\n* a\n---\n\\]", "\\begin{align}\n1. a \\\\\n+ b\n\\end{align}"]
FORMULAS = {
    **{f"So **{tex}**, `$a$`.": [tex] for tex in INLINE},
    **{text: [tex] for tex in BLOCKS for text in (f"{tex}\n- a", f"So:\n{tex}", f"1. a\n   {tex} b")},
    r"The $n$th, $(n+1)$st, 5$\times$3, 20$^\circ$C": ["$n$", "$(n+1)$", r"$\times$", r"$^\circ$"],
    r"It is \boxed{\frac{1}{2}}.": [r"\boxed{\frac{1}{2}}"],
    "So $$x\n- 1$$ and $y$": ["$$x\n- 1$$", "$y$"],
    "> $$\n> - 1\n> $$": ["$$\n- 1\n$$"],
    "| $|x|$ | b |\n|-|-|\n| $P(a | b)$ | 2 |": ["$|x|$", "$P(a | b)$"],
    "| In $ | Out $ |\n|-|-|\n| $1 | $2 |": [],
    "Prices: $$\n\n- a": [],
    "```\n$$\n```\n`$$`\n- a": [],
}


def streamed(text, size):
    """The trees for a text that arrives in pieces, sent as the page sends it."""
    settled, unsettled = [], ""
    for at in range(0, len(text), size):
        unsettled += text[at : at + size]
        result = render(unsettled)
        settled += result.settled
        unsettled = "\n".join(unsettled.split("\n")[result.lines :])
    return settled + result.open


def as_html(tree):
    if isinstance(tree, str):
        return tree
    tag, attributes, *children = tree
    shown = "".join(
        f' {name}="{attributes[name]}"' for name in ("href", "start", "style") if name in attributes
    )
    return f"<{tag}{shown}>{''.join(map(as_html, children))}</{tag}>"


def elements(trees, depth=0):
    for tree in trees:
        if isinstance(tree, list):
            yield depth, tree[1]
            yield from elements(tree[2:], depth + 1)


@pytest.mark.parametrize("text", CASES)
def test_markdown_is_the_same_however_it_is_cut(text):
    for size in (1, 3, len(text)):
        assert "".join(map(as_html, streamed(text, size))) == CASES[text]


@pytest.mark.parametrize("text", FORMULAS)
def test_tex_is_found_whole_however_it_is_cut(text):
    for size in (1, 3, len(text)):
        found = [one["title"] for _, one in elements(streamed(text, size)) if "tex" in one.get("class", "")]
        assert found == FORMULAS[text]


def test_only_the_last_block_is_sent_again():
    result = render("a\n\n" * 50 + "- b\n- c\n\nd")
    assert (len(result.settled), result.lines, len(result.open)) == (50, 100, 2)


@pytest.mark.parametrize("mark", [">", "- ", "[", "[a](", "![", "` ``", "*a _b ", "$a ", "\\(", "\\begin{a}"])
def test_long_runs_of_markers_nest_little_and_lose_no_text(mark):
    text = mark * 200 + "c_ d* " * 200 + "end"
    trees = streamed(text, len(text))
    assert max(depth for depth, _ in elements(trees)) < 32
    assert "end" in as_html(trees[-1])


@pytest.mark.parametrize("text", [None, ["x"], "x" * 100_001], ids=["none", "list", "long"])
def test_what_is_not_text_within_the_limit_is_refused(through, text):
    reply = through().send("/web/markdown", {"text": text})
    assert (reply.status, reply.error["param"]) == (400, "text")
