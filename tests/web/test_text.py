import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.journals import add
from support.pages import Page

from backstory.web.differences import side_by_side
from backstory.web.forms import form_of, tags_in
from backstory.web.headings import heading_of
from backstory.web.markdown import body_html

PIECES = [
    *("<script>", "<img src=x onerror=y>", '"', "'", "\n", "\n\n", " ", "`", "```", "```html\n"),
    *("[a](", "![a](", ")", "<", ">", "javascript:x", "JaVa&#115;cript:x", "data:image/png;x"),
    *("https://example.com/", "/status", "|a|\n|-:|\n", "# ", "**", "[r]: ", "[r]", "![]()"),
]
SAFE_TAGS = "p a pre code span em strong h2 h3 h4 h5 h6 hr br blockquote table thead tbody tr th td"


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
    shown = [Page(f"<p>{side}</p>").elements[0]["text"] for side in side_by_side(old, new)]
    assert shown == [old, new]


@given(st.lists(st.text('a ,"é', min_size=1).map(str.strip).filter(bool)))
def test_tags_survive_the_form(tags):
    assert tags_in(form_of({"tags": tags})["tags"]) == tags


def test_a_title_is_marked_where_it_has_another_form_of_a_matched_word(web, journal):
    add(journal, "Embedding is slow", title="What is embedded")
    assert Page(web.get("/?q=embedding")).texts("mark") == ["embedded", "Embedding"]
