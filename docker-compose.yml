# wiremend in front of llama.cpp's server, on http://127.0.0.1:8400.
#   CPU:    docker compose up
#   NVIDIA: docker compose -f docker-compose.yml -f conf/compose.gpu.yml up
services:
  wiremend:
    build: .
    environment:
      WIREMEND_UPSTREAM: http://engine:8080
      WIREMEND_CONFIG: /conf/wiremend.yaml
      # Inside the container it listens on every address, so the Host check has to be asked for.
      WIREMEND_ALLOWED_HOSTS: ${WIREMEND_ALLOWED_HOSTS:-wiremend}
      WIREMEND_API_KEYS: ${WIREMEND_API_KEYS:-}
    volumes:
      - ./conf:/conf:ro  # the folder, since an editor replaces the file and a mount of it would go stale
      - state:/home/wiremend/.local/state/wiremend  # stored Responses
    ports:
      - 127.0.0.1:8400:8400
    depends_on: [engine]
    stop_grace_period: 30s
    restart: unless-stopped

  engine:
    image: ghcr.io/ggml-org/llama.cpp:server
    command: [--hf-repo, "${MODEL:-ggml-org/Qwen3-0.6B-GGUF}", --host, 0.0.0.0, --port, "8080", --jinja]
    environment:
      LLAMA_CACHE: /models
    volumes:
      - models:/models
    restart: unless-stopped

volumes:
  models:
  state:
