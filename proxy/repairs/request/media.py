"""Puts text in place of the documents, images and sounds that the model can't take.

An agent keeps such a part in its history for good, so an error would end the conversation.
"""

import base64
import binascii
from collections.abc import Iterator, Mapping

from proxy.repairs.request.content import as_string, merged
from proxy.repairs.request.limitations import Limitations, Quirk
from proxy.repairs.request.roles import Messages
from proxy.wire.codec import JsonObject, as_object, as_objects, as_text
from proxy.wire.failure import client_failure

PdfTexts = Mapping[str, str]  # by the document's data URL

MEDIA_QUIRKS = (Quirk.NO_IMAGES, Quirk.NO_AUDIO, Quirk.NO_FILES)

_PDF_IN_BASE64 = "JVBER"
_UNREADABLE = {
    "image_url": (Quirk.NO_IMAGES, "an image", "see images"),
    "input_audio": (Quirk.NO_AUDIO, "a sound", "hear sounds"),
}


def pdfs_in(messages: Messages) -> Iterator[str]:
    for message in messages:
        for part in as_objects(message.get("content")):
            if is_pdf(data := _file_data(part)):
                yield data


def is_pdf(data_url: str) -> bool:
    return data_url.startswith("data:application/pdf") or payload_of(data_url[:200]).startswith(_PDF_IN_BASE64)


def is_text_file(data_url: str) -> bool:
    return data_url.startswith(("data:text/", "data:application/json"))


def payload_of(data_url: str) -> str:
    """Some clients send the base64 alone."""
    return data_url.partition(",")[2] if data_url.startswith("data:") else data_url


def mend_media(messages: Messages, limitations: Limitations, pdf_texts: PdfTexts, *, has_way_out: bool) -> Messages:
    """Raises a Failure if the newest message has such a part, and the model has no other way to learn what is in it."""
    mended: Messages = []
    for message in messages:
        parts = message.get("content")
        if type(parts) is not list:
            mended.append(message)
            continue
        must_be_taken = message is messages[-1] and not has_way_out
        replaced = [_as_taken(part, limitations, pdf_texts, must_be_taken=must_be_taken) for part in parts]
        if replaced == parts:
            mended.append(message)
            continue
        content = as_string(replaced)
        follows_result = bool(mended) and mended[-1].get("role") == "tool" and message.get("role") == "user"
        is_only_media = all(as_object(part).get("type") != "text" for part in parts)
        if follows_result and is_only_media and isinstance(content, str):
            mended[-1] = merged(mended[-1], {"content": content})  # it came with that result
        else:
            mended.append(message | {"content": content})
    return mended


def _as_taken(part: JsonObject, limitations: Limitations, pdf_texts: PdfTexts, *, must_be_taken: bool) -> JsonObject:
    kind = as_text(as_object(part).get("type"))
    if Quirk.NO_FILES in limitations and (data := _file_data(part)):
        if not data.startswith("data:image/"):
            return {"type": "text", "text": file_as_text(part["file"], pdf_texts)}
        kind = "image_url"
        part = {"type": kind, kind: {"url": data}}
    if kind not in _UNREADABLE:
        return part
    quirk, thing, ability = _UNREADABLE[kind]
    if quirk not in limitations:
        return part
    if must_be_taken:
        message = f"The last message holds {thing}, and this model can't {ability}."
        raise client_failure("unsupported_media", message, place="messages")
    return {"type": "text", "text": f"[There is {thing} here, which was left out: this model can't {ability}.]"}


def _file_data(part: JsonObject) -> str:
    if as_object(part).get("type") != "file":
        return ""
    return as_text(as_object(part.get("file")).get("file_data"))


def file_as_text(file: JsonObject, pdf_texts: PdfTexts) -> str:
    data = file["file_data"]
    text = pdf_texts.get(data) if is_pdf(data) else _decoded_text(data)
    title = f"the file {name}" if (name := as_text(file.get("filename"))) else "a file"
    if text is None:
        return f"[There is {title} here, which was left out: it could not be read as text.]"
    return f"[The text of {title}:]\n{text}"


def _decoded_text(data_url: str) -> str | None:
    try:
        data = base64.b64decode(payload_of(data_url))
        encoding = "utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"
        text = data.decode(encoding, "replace" if data_url.startswith("data:text/") else "strict")
    except (binascii.Error, ValueError):
        return None
    return None if "\0" in text else text
