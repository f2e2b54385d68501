from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.journals import add
from support.pages import Page, follow

from backstory.web.rendering.differences import side_by_side
from backstory.web.rendering.markdown import body_html, heading_of, summary_of
from backstory.web.views.writing import form_of, tags_in

PIECES = [
    *("<script>", "<img src=x onerror=y>", '"', "'", "\n", "\n\n", " ", "`", "```", "```html\n"),
    *("[a](", "![a](", ")", "<", ">", "javascript:x", "JaVa&#115;cript:x", "data:image/png;x"),
    *("https://example.com/", "/status", "|a|\n|-:|\n", "# ", "**", "[r]: ", "[r]", "![]()"),
]
SAFE_TAGS = "p a pre code span strong h2 h3 h4 h5 h6 br ul li table thead tbody tr th td"
# What people paste with no fence, and what CommonMark would make something else of.
CODE = [
    *("cart/__init__.py", "f(*args, **kwargs)", "rm build/*.o dist/*.whl", "src/**/a b/**/c"),
    *("2**3 + 4**5", "a*b*c", "_private_", "~~x~~", "C:\\_tmp\\*", "\\", "&amp;", "&#42;", "<b>"),
    *("`date`", '`json:"id"`', "``", "calls[0](x)", "[ -f x ]", "[a]: b", "<https://example.com>"),
    *("# ", "## ", "- ", "+ ", "* ", "1. ", "7) ", "> ", ">>> ", "---", "===", "~~~~^^^", "a || b"),
    *("|", "| a |", "x", "é", " ", "    ", "\t", "\n", "\n", "\n\n", "https://example.com/a_b_"),
]
code = st.lists(st.sampled_from(CODE), min_size=1, max_size=20).map("".join)


def shown(html):
    return Page(f"<div>{html}</div>").elements[0]["text"]


def lines_of(text):
    return [line for line in text.split("\n") if line.strip()]


@given(st.lists(code, min_size=10, max_size=10))
def test_no_rendering_drops_a_character_of_code(texts):
    for text in texts:
        assert lines_of(shown(body_html(text))) == lines_of(text)
        assert shown(body_html(text, "commit")) == shown(body_html(text, "tool")) == text
        for language in ("", "python", "console", "diff", "robotframework"):
            assert Page(body_html(f"```{language}\n{text}\n```")).all("pre")[0]["text"] == text
        title = " ".join(text.split()) or "x"
        assert shown(summary_of({"id": 1, "title": title, "content": ""}).heading) == title


@given(st.lists(st.sampled_from([*CODE, *PIECES]), max_size=40).map("".join) | st.text())
def test_any_text_loses_at_most_the_signs_of_markdown_and_nothing_in_the_plain_view(text):
    page = Page(f"<div>{body_html(text)}</div>")
    kept = "".join([page.elements[0]["text"], *(link["href"] for link in page.all("a"))])
    assert {lost for lost in Counter(text) - Counter(kept) if lost.strip()} <= set("`~*|-:![]()")
    assert shown(body_html(text, is_plain=True)) == text


def test_what_only_looks_like_a_table_or_a_fence_stays_as_typed():
    assert Page(body_html("| a | b |\n|--|-:|\n| 1 | `2` |")).texts("td") == ["1", "`2`"]
    for text in ("| a |\n|--|\n| x || y |", "```sh\nnever closed", "A\n~~~~\nB\n~~~~"):
        assert shown(body_html(text)) == text


def test_a_link_in_a_first_line_is_a_link_and_the_plain_view_is_as_typed(web, journal):
    text = "See [the runbook](https://example.com/run)\n\nIt has **all** the steps."
    add(journal, text)
    page = web.get("/entries/1")
    assert "https://example.com/run" in [link.get("href") for link in Page(page).all("a")]
    assert Page(follow(web, page, "Plain text")).all("pre")[0]["text"] == text


def test_matches_are_marked_in_an_entry_of_several_paragraphs(web, journal):
    add(journal, "cmake: find zlib\n\nOlder cmake needs a hint.", content_type="commit")
    assert Page(web.get("/?q=cmake")).texts("mark") == ["cmake", "cmake"]


@given(
    st.lists(st.lists(st.sampled_from(PIECES), max_size=12).map("".join), min_size=5, max_size=5)
)
def test_markdown_yields_only_harmless_elements(texts):
    for text in texts:
        for element in Page(body_html(text)).elements:
            assert element["tag"] in SAFE_TAGS.split()
            assert set(element) <= {"tag", "text", "form", "class", "href", "rel", "title"}
            assert element.get("href", "https://").startswith("https://")


def test_markdown_and_code_are_rendered_and_images_are_only_linked():
    page = Page(body_html("**a**\n\n```python\nimport os\n```\n![b](https://example.com/b.png)"))
    assert (page.texts("strong"), page.texts(".code-kn")) == (["a"], ["import"])
    assert (page.texts("a"), page.all("img")) == (["Image: b"], [])


@pytest.mark.parametrize("content_type", ["commit", "tool"])
def test_commits_and_tool_output_are_shown_as_written(content_type):
    assert Page(body_html("__init__ <b>", content_type)).elements[0]["text"] == "__init__ <b>"


@pytest.mark.parametrize(
    "content",
    [
        "Pass **kwargs to the walrus, not **opts",
        "A **bold** walrus",
        "A **walrus**",
        "*" * 300 + " walrus",
    ],
    ids=["unpaired", "beside", "around", "many"],
)
def test_an_entrys_own_asterisks_are_not_taken_for_marks(web, journal, content):
    add(journal, content)
    assert Page(web.get("/?q=walrus")).texts("mark") == ["walrus"]


@pytest.mark.parametrize(
    ("content", "heading"),
    [
        ("fix: the leak\n\nMore", "fix: the leak"),
        ("# not a title\nrm x", "# not a title rm x"),
        ("## Plan\nSteps", "Plan"),
        ("It leaked. " + "word " * 40, "It leaked."),
        ("```sh\nmake all\n```", "make all"),
        ("x" * 200, "x" * 110 + "…"),
    ],
)
def test_an_untitled_entry_is_headed_by_its_opening(content, heading):
    assert heading_of({"id": 1, "content": content}) == heading


@given(st.text("ab <&\n"), st.text("ab <&\n"))
def test_a_comparison_shows_both_texts_whole(old, new):
    assert [shown(side) for side in side_by_side(old, new)] == [old, new]


@given(st.lists(st.text('a ,"é', min_size=1).map(str.strip).filter(bool)))
def test_tags_survive_the_form(tags):
    assert tags_in(form_of({"tags": tags})["tags"]) == tags


def test_a_title_is_marked_where_it_has_another_form_of_a_matched_word(web, journal):
    add(journal, "Embedding is slow", title="What is embedded")
    assert Page(web.get("/?q=embedding")).texts("mark") == ["embedded", "Embedding"]


@pytest.mark.parametrize(
    "text",
    [
        "```markdown\n# Use\n```python\nx = 1\n```\nThen **run** it.\n```",
        "```md\nRun **this**:\n```\nmake **all**\n```\nDone.\n```",
        "```\nRun:\n```\nmake **all**\n```\n```",
        'note = "see **this** and [the docs](https://example.com/d)"',
        'import os\nHELP = """\n\nUse **force** or [ask](https://example.com)\n\n"""',
        'print("a **b** c", [d](https://example.com))',
    ],
)
def test_a_fence_in_a_fence_and_unfenced_code_stay_as_typed(text):
    assert lines_of(shown(body_html(text))) == lines_of(text)


def test_fences_in_a_row_and_the_prose_around_code_are_still_formatted():
    page = Page(body_html("**a**\n\nx = 1\n\n**b**\n```md\nc\n```\n**d**"))
    assert (page.texts("strong"), page.texts("pre")) == (["a", "b", "d"], ["c"])
    assert Page(body_html("```\na\n```\n```sh\nb\n```")).texts("pre") == ["a", "b"]
