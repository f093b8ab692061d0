# yaml-language-server: $schema=wiremend.schema.json
# Every key is optional. docs/configuration.md lists them all, and `wiremend check FILE` validates a file.

listen: 127.0.0.1:8400
upstream: http://127.0.0.1:8080

# Rules by the request's model name. The first match applies. Most models need none.
models:
  # A fine-tune whose name hides its family, with tokens of its own.
  - match: "my-tune*"
    family: glm-5
    stop: ["<END>"]
    strip: ["<|end_message|>"]
    request:
      defaults: {temperature: 0.6}
      set: {skip_special_tokens: false}

  # A client that shows think tags itself, and whose history may hold half an emoji.
  - match: "my-notebook-model"
    repairs: {reasoning: false}
    invalid_text: replace

  # A paid model, for which no request may be sent twice.
  - match: "paid-*"
    retries: 0

  # Two models that wiremend launches, and that take turns on one GPU.
  # - match: coder
  #   engine: {preset: llama-server, model: coder.gguf, group: gpu0}
  # - match: chat
  #   engine: {command: "llama-server -m chat.gguf --port ${PORT}", group: gpu0, idle_stop: 600}
