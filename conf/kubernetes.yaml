# wiremend as a sidecar. Replicas share only the Redis below, so any number may run behind the Service.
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
          image: wiremend:0.3.0  # build the Dockerfile, and push it to your registry
          args: [serve, --upstream, "http://127.0.0.1:8080", --log-format, json, --store, "redis://llm-store:6379"]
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
---
# Holds stored Responses for as long as it runs. Give it a volume if they must outlive it.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: llm-store
spec:
  replicas: 1
  selector:
    matchLabels: {app: llm-store}
  template:
    metadata:
      labels: {app: llm-store}
    spec:
      containers:
        - name: redis
          image: redis:8
          args: [--save, "", --maxmemory, 1gb, --maxmemory-policy, volatile-ttl]
          ports:
            - {name: redis, containerPort: 6379}
---
apiVersion: v1
kind: Service
metadata:
  name: llm-store
spec:
  selector: {app: llm-store}
  ports:
    - {port: 6379, targetPort: redis}
---
# The store holds conversations, and has no password.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: llm-store
spec:
  podSelector:
    matchLabels: {app: llm-store}
  ingress:
    - from:
        - podSelector:
            matchLabels: {app: llm}
