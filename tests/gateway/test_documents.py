"""PDFs, for a model that takes only text."""

import base64

import pytest

LLAMA_SERVER = {"default_generation_settings": {"n_ctx": 4096}}


def pdf(*pages):
    """A page that is given no text stands for a scanned one."""
    kids = " ".join(f"{3 + 2 * number} 0 R" for number in range(len(pages)))
    objects = ["<< /Type /Catalog /Pages 2 0 R >>", f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} >>"]
    font = "<< /Font << /F << /Type /Font /Subtype /Type1 /BaseFont /Helvetica >> >> >>"
    for text in pages:
        drawn = f"BT /F 12 Tf 20 100 Td ({text}) Tj ET" if text else ""
        contents = f"/Contents {len(objects) + 2} 0 R"
        objects.append(f"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 300 200] /Resources {font} {contents} >>")
        objects.append(f"<< /Length {len(drawn)} >>\nstream\n{drawn}\nendstream")
    body = "".join(f"{number} 0 obj\n{text}\nendobj\n" for number, text in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer\n<< /Root 1 0 R >>\n%%EOF".encode()


def encrypted():
    lock = f"/Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O <{'ab' * 32}> /U <{'cd' * 32}> >> /ID [<00> <00>]"
    return pdf("Secret").replace(b"/Root 1 0 R", f"/Root 1 0 R {lock}".encode())


async def what_the_model_reads(proxy, engine, data):
    engine.paths["/props"] = LLAMA_SERVER
    source = {"type": "base64", "media_type": "application/pdf", "data": base64.b64encode(data).decode()}
    answer = await proxy.ask("messages", prompt=[{"type": "document", "source": source}])
    assert answer.error is None
    return engine.chats[-1]["messages"][0]["content"]


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (pdf("High tide at noon", "Low tide at six"), "Low tide at six"),
        (pdf("High tide at noon", ""), "no text"),
        (b"%PDF-1.4 and nothing else", "damaged"),
        (encrypted(), "password"),
    ],
    ids=["text", "scanned", "broken", "encrypted"],
)
async def test_the_model_gets_the_text_or_the_reason(proxy, engine, data, words):
    assert words in await what_the_model_reads(proxy, engine, data)


async def test_one_that_takes_too_long_gets_a_note(serve, engine):
    proxy = await serve(upstream=engine.url, timeouts={"document": 0.01})
    assert "High tide" not in await what_the_model_reads(proxy, engine, pdf(*["High tide"] * 5000))
