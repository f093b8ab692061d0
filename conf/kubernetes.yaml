# wiremend as a sidecar. Replicas share nothing, so any number may run behind the Service.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: llm
spec:
  replicas: 2
  selector:
    matchLabels: {app: llm}
  template:
    metadata:
      labels: {app: llm}
    spec:
      terminationGracePeriodSeconds: 40
      initContainers:
        # As a native sidecar (Kubernetes 1.29), the engine stops only after wiremend has drained.
        - name: engine
          restartPolicy: Always
          image: ghcr.io/ggml-org/llama.cpp:server
          args: [--hf-repo, ggml-org/Qwen3-0.6B-GGUF, --host, 127.0.0.1, --port, "8080", --jinja]
      containers:
        - name: wiremend
          image: wiremend:0.1.0  # build the Dockerfile, and push it to your registry
          args: [serve, --upstream, "http://127.0.0.1:8080", --log-format, json]
          ports:
            - {name: http, containerPort: 8400}
          livenessProbe:
            httpGet: {path: /_wiremend/health, port: http}
          readinessProbe:  # with api_keys, add an x-api-key header here
            httpGet: {path: /_wiremend/ready, port: http}
            timeoutSeconds: 3
          lifecycle:
            preStop:  # until the Service has stopped sending requests
              exec: {command: [sleep, "5"]}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
---
apiVersion: v1
kind: Service
metadata:
  name: llm
spec:
  selector: {app: llm}
  ports:
    - {port: 80, targetPort: http}
