"""Documents, images and sounds that the model can't take."""

import base64

import pytest

from proxy.repairs.request.limitations import Quirk
from proxy.repairs.request.media import file_as_text, mend_media, pdfs_in
from tests.support.speech import said

PDF = "data:application/pdf;base64,AAAA"
PICTURE = "data:image/png;base64,AAAA"


def file(data, **fields):
    return {"type": "file", "file": {"file_data": data, **fields}}


def data_url(kind, data):
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"


def mended(part, *quirks):
    (message,) = mend_media([said("user", [part])], frozenset(quirks), {PDF: "Page one"}, has_way_out=True)
    return message["content"]


def test_pdfs_are_told_by_their_type_or_their_first_bytes():
    unlabelled = base64.b64encode(b"%PDF-1.4").decode()
    parts = [file(PDF), file(PICTURE), {"type": "text", "file": {"file_data": PDF}}, file(unlabelled)]
    assert list(pdfs_in([said("user", "a"), said("user", parts)])) == [PDF, unlabelled]


def test_a_pdf_becomes_its_text_only_where_the_engine_takes_no_files():
    part = file(PDF, filename="a.pdf")
    assert mended(part, Quirk.NO_FILES) == "[The text of the file a.pdf:]\nPage one"
    assert mended(part, Quirk.NO_IMAGES) == [part]


def test_a_file_that_is_a_picture_is_sent_as_one():
    assert mended(file(PICTURE), Quirk.NO_FILES) == [{"type": "image_url", "image_url": {"url": PICTURE}}]


@pytest.mark.parametrize(
    ("kind", "data", "text"),
    [
        ("text/plain", "é".encode("utf-8-sig"), "é"),
        ("text/plain", "é".encode("utf-16"), "é"),
        ("text/plain", b"a\xff", "a\ufffd"),
        ("application/x-any", b"a", "a"),
    ],
)
def test_a_text_file_is_read_as_people_save_it(kind, data, text):
    assert file_as_text({"file_data": data_url(kind, data)}, {}) == f"[The text of a file:]\n{text}"


@pytest.mark.parametrize("data", [data_url("application/zip", b"a\xff"), data_url("text/plain", b"a\0"), PDF])
def test_a_file_that_has_no_text_becomes_a_note(data):
    assert "could not be read as text" in file_as_text({"file_data": data}, {})
