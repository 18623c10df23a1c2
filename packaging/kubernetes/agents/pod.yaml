apiVersion: v1
kind: Pod
metadata:
  name: agent
  namespace: agents
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  enableServiceLinks: false
  # The proxy variables hold the Service's address, and keyhole resolves every other name. Nothing
  # listens here, so a stray look-up fails at once instead of timing out.
  dnsPolicy: None
  dnsConfig:
    nameservers: [127.0.0.1]
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000
    runAsGroup: 1000
    seccompProfile:
      type: RuntimeDefault
  # The CA and the clients' settings come as an archive, since a ConfigMap holds no folders.
  initContainers:
    - name: unpack
      image: registry.example/agent
      command: [tar, -xzf, /archive/client.tar.gz, -C, /keyhole, --strip-components=1]
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop: [ALL]
      volumeMounts:
        - {name: archive, mountPath: /archive, readOnly: true}
        - {name: client, mountPath: /keyhole}
  containers:
    - name: agent
      image: registry.example/agent
      command:
        - sh
        - -c
        - 'curl -sS -H "Authorization: Bearer $EXAMPLE_KEY" https://api.example.com/v1/x'
      # From `keyhole env`: the proxy's address with the ticket, the CA's path, the placeholders.
      envFrom:
        - secretRef: {name: agent-environment}
      resources:
        requests: {cpu: 100m, memory: 128Mi}
        limits: {memory: 1Gi}
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop: [ALL]
      volumeMounts:
        - {name: client, mountPath: /keyhole, readOnly: true}
  volumes:
    - name: archive
      configMap: {name: keyhole-client}
    - name: client
      emptyDir: {sizeLimit: 16Mi}
