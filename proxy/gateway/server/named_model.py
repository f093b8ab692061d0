"""Finds the model that a request names outside a JSON body, so that it goes to that model's engine."""

import re
from urllib.parse import parse_qs

from aiohttp import web

from proxy.gateway.routing import LONGEST_MODEL_NAME
from proxy.protocols.gemini import urls as gemini_urls

_BOUNDARY = re.compile(r'boundary="?([^";]{1,200})', re.I)
_PART_HEADER = rb"(?:[^\r\n]{1,500}+\r\n)"
_DISPOSITION = rb'(?i:content-disposition):[^\r\n]{0,200}?[; ]name="?model"?(?:;[^\r\n]{0,200}+)?\r\n'
_MODEL_PART = rb"--%b\r\n" + _PART_HEADER + b"{0,8}?" + _DISPOSITION + _PART_HEADER + rb"{0,8}\r\n([^\r\n]{0,512})"


def model_in_method(path: str) -> str:
    method = gemini_urls.method_at(path)
    return method.model[:LONGEST_MODEL_NAME] if method else ""


def model_in_url(request: web.BaseRequest, path: str) -> str:
    if path.startswith("/v1/models/") and request.method in ("GET", "HEAD", "DELETE"):
        return request.path.partition("/models/")[2][:LONGEST_MODEL_NAME]
    return request.query.get("model", "")[:LONGEST_MODEL_NAME] if "model=" in request.raw_path else ""


def is_form(request: web.BaseRequest) -> bool:
    return request.content_type in ("multipart/form-data", "application/x-www-form-urlencoded")


def model_in_form(request: web.BaseRequest, body: bytes) -> str:
    if boundary := _BOUNDARY.search(request.headers.get("Content-Type", "")):
        found = re.search(_MODEL_PART % re.escape(boundary[1].encode(errors="replace")), body)
        return found[1].decode(errors="replace") if found else ""
    field = re.search(rb"(?:\A|&)(model=[^&]{0,2000})", body)
    return parse_qs(field[1].decode(errors="replace")).get("model", [""])[0][:LONGEST_MODEL_NAME] if field else ""
