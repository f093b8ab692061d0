"""What the text so far has opened, and how its line and its sentence stand."""

import pytest

from proxy.repairs.text.position import SHOWN_MARKUP, Position


def after(text, in_json=False):
    position = Position(in_json=in_json)
    position.unread.append(text)
    position.catch_up()
    return position


@pytest.mark.parametrize(
    ("text", "closer"),
    [
        ("a `b", "`"),
        ("a `b` c", ""),
        ("a ``b ` c", "``"),
        ("a `C:\\` c", ""),
        ('a "b', '"'),
        ('a "b\\" c', '"'),
        ('a "b"c', ""),
        ('a "b\nc', '"'),
        ('a "b\n\nc', ""),
        ('a "9', '"'),
        ('a " b', ""),
        ('a=" b', '"'),
        ('a 5" b', ""),
        ('ab"c', ""),
        ('é"c', ""),
        ('说"c', '"'),
        ('print(f"a', '"'),
        ("a 'b", "'"),
        ("a 'it's", "'"),
        ("a 'b\nc", ""),
        ("the '90s", ""),
        ("a ‘b", "’"),
        ("a „b“ c", ""),
        ("a «b ` c", "«"),
        ('a """b\n\nc', '"""'),
        ("a <!-- b\n\nc", "-->"),
        ("a <code>b", "</code>"),
        ("a <codex>b", ""),
        ('a "b\n```\nc\n```\n', ""),
    ],
)
def test_spans_and_quotations(text, closer):
    assert after(text).closer == closer


@pytest.mark.parametrize(
    ("text", "fence"),
    [
        ("```py\na", "```"),
        ("~~~\na\n~~~\n", ""),
        ("````\n```\n", "````"),
        ("```\n````\n", ""),
        ("```md\n```py\na\n```\n", "```"),
        ("```md\n```py\na\n```\n```\n", ""),
        ("- ```\na", "```"),
        ("a ```\nb", ""),
        ("```a```\nb", ""),
        ("<!--\n```\n", ""),
    ],
)
def test_fences(text, fence):
    assert after(text).fence == fence


def test_a_fence_after_a_mark_on_its_line_is_none():
    position = after("a ")
    position.unread.append("```\nb")
    position.catch_up()
    assert position.fence == ""


@pytest.mark.parametrize(
    ("text", "is_empty"),
    [("```\n", True), ("```\n \n", True), ("```\na\n", False), ("````\n```\n", False), ("```\na\n```py\n", True)],
)
def test_whether_a_fence_holds_anything_yet(text, is_empty):
    assert after(text).fence_is_empty == is_empty


@pytest.mark.parametrize(("text", "outlasts"), [("```\n", True), ("<pre>", True), ("`a", False)])
def test_what_outlasts_a_paragraph(text, outlasts):
    assert after(text).outlasts_paragraph == outlasts


@pytest.mark.parametrize(
    "text", ["", " ", "Done.", "Done!” ", "**Done.**", "好。", "Done 😀", "```\na\n```", "It was in the year 2024."]
)
def test_a_sentence_is_over(text):
    assert after(text).after_sentence


@pytest.mark.parametrize(
    "text", ["Word", "Word,", "好", "20 °", "e.g.", "a line of many words, e.g.", "1.", "A line.\n2.", SHOWN_MARKUP]
)
def test_a_sentence_is_not_over(text):
    assert not after(text).after_sentence


def test_an_abbreviation_is_seen_at_the_end_of_a_line_that_is_too_long_to_keep():
    assert not after("word " * 40 + "e.g.").after_sentence


@pytest.mark.parametrize(
    ("text", "indent"), [("  a", 0), ("\n  ", 0), ("a\n  ", 2), ("a\n  b c", 2), ("a\n\tb", 4), ("a\n\n b", 1)]
)
def test_the_first_line_has_no_indent(text, indent):
    assert after(text).indent == indent


@pytest.mark.parametrize(
    ("text", "is_shown"),
    [
        ("> a", True),
        ("| a", True),
        ("+a", True),
        ("a\n    b", True),
        ("a\n    - b", False),
        ("+ a", False),
        ("a", False),
    ],
)
def test_lines_that_show_something(text, is_shown):
    assert after(text).on_shown_line == is_shown


@pytest.mark.parametrize(
    ("text", "is_introduced"),
    [
        ("So:\n", True),
        ("So:\n\na\nb\n", True),
        ("So:\na\n\n", False),
        ("So:\n```\na\n```\n", False),
        ("```\nif a:\n", False),
        ("So.\n", False),
    ],
)
def test_a_colon_introduces_one_paragraph(text, is_introduced):
    assert after(text).is_introduced == is_introduced


@pytest.mark.parametrize(
    ("text", "is_template"), [("{{ a", True), ('"{% a', True), ("`{% a", False), ('"{{ a', False), ("{ a", False)]
)
def test_template_syntax(text, is_template):
    assert after(text).in_template == is_template


@pytest.mark.parametrize(
    ("text", "in_json", "expected"),
    [('{"a', True, True), ('{"a\\"', True, True), ('{"a": 1', True, False), ('{"a', False, False)],
)
def test_strings_count_only_in_requested_json(text, in_json, expected):
    assert after(text, in_json).in_json_string == expected


def test_the_tail_reaches_over_a_line_end():
    assert after("ab\nc").tail == "ab\nc"


def test_a_leak_ends_the_sentence_before_it():
    position = after("Word")
    position.note_leak()
    position.catch_up()
    assert position.after_sentence


def test_a_leak_at_the_very_start_is_no_word():
    position = after("")
    position.note_leak()
    position.catch_up()
    assert position.last_words == ""
