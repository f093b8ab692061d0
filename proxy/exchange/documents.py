"""The step that turns a PDF into text. Reading one can take any time and memory, so it is the driver's job."""

from collections.abc import Generator
from typing import NamedTuple

from proxy.exchange.client_request import ClientRequest
from proxy.repairs.names import Repair
from proxy.repairs.request.limitations import Limitations, Quirk
from proxy.repairs.request.media import PdfTexts, pdfs_in
from proxy.wire.codec import JsonObject, as_objects


class ReadPdf(NamedTuple):
    """Its answer is `{"text": ...}`, or `{}` if the driver reads none."""

    data_url: str


def read_pdfs(client: ClientRequest, limitations: Limitations) -> Generator[ReadPdf, JsonObject, PdfTexts]:
    texts: dict[str, str] = {}
    if Quirk.NO_FILES not in limitations or not client.context.allows(Repair.MEDIA) or not client.has_chat_form:
        return texts
    for data_url in dict.fromkeys(pdfs_in(as_objects(client.chat_form.value["messages"]))):
        answer = yield ReadPdf(data_url)
        if "text" in answer:
            texts[data_url] = answer["text"]
    return texts
