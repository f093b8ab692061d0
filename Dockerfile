FROM python:3.12-slim

COPY pyproject.toml README.md LICENSE /source/
COPY proxy /source/proxy
RUN pip install --no-cache-dir /source
RUN useradd --uid 10001 --create-home wiremend

USER 10001
# A volume that is mounted here takes on its owner.
RUN mkdir -p -m 700 /home/wiremend/.local/state/wiremend
ENV WIREMEND_LISTEN=0.0.0.0:8400
EXPOSE 8400
HEALTHCHECK --interval=15s --timeout=5s CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8400); c.request('GET', '/_wiremend/health'); assert c.getresponse().status == 200"]
ENTRYPOINT ["wiremend"]
CMD ["serve"]
