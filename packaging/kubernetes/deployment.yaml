apiVersion: apps/v1
kind: Deployment
metadata:
  name: keyhole
  labels:
    app.kubernetes.io/name: keyhole
spec:
  replicas: 2
  minReadySeconds: 5
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: keyhole
  template:
    metadata:
      labels:
        app.kubernetes.io/name: keyhole
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # --drain-delay, then 25 s for open requests, then time to write the last audit records.
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: keyhole
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: keyhole
      containers:
        - name: keyhole
          image: keyhole
          args:
            - serve
            - --listen=0.0.0.0:3128
            - --policies=/etc/keyhole/policies
            - --tickets
            - --ticket-key=/etc/keyhole/tickets/ticket.pub
            - --revocations=/etc/keyhole/tickets/revocations
            - --ca-cert=/etc/keyhole/ca/tls.crt
            - --ca-key=/etc/keyhole/ca/tls.key
            - --seed=/etc/keyhole/seed/seed
            - --audit=/dev/stdout
            - --metrics=0.0.0.0:9090
            - --drain-delay=10s
            # The default counts the node's cores, whatever the CPU limit. A worker is one thread
            # in the proxy and one in the broker, so allow two CPUs for each.
            - --workers=1
          env:
            # An emptyDir belongs to root, so keyhole makes a private folder inside it.
            - name: KEYHOLE_RUNTIME_DIR
              value: /run/keyhole/private
          ports:
            - name: proxy
              containerPort: 3128
            - name: metrics
              containerPort: 9090
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 1
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 3
          resources:
            requests: {cpu: 250m, memory: 128Mi}
            # A worker may hold 256 MiB of request bodies, in each of the two processes.
            limits: {cpu: "2", memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            # Locking the keys in memory needs no IPC_LOCK while they fit the runtime's ulimit -l.
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: policies, mountPath: /etc/keyhole/policies, readOnly: true}
            - {name: tickets, mountPath: /etc/keyhole/tickets, readOnly: true}
            - {name: ca, mountPath: /etc/keyhole/ca, readOnly: true}
            - {name: keys, mountPath: /etc/keyhole/keys, readOnly: true}
            - {name: seed, mountPath: /etc/keyhole/seed, readOnly: true}
            - {name: runtime, mountPath: /run/keyhole}
      volumes:
        - name: policies
          configMap: {name: keyhole-policies, defaultMode: 0440}
        - name: tickets
          configMap: {name: keyhole-tickets, defaultMode: 0440}
        - name: ca
          secret: {secretName: keyhole-ca, defaultMode: 0440}
        - name: keys
          secret: {secretName: keyhole-keys, defaultMode: 0440}
        - name: seed
          secret: {secretName: keyhole-seed, defaultMode: 0440}
        # Holds only the control socket, for `keyhole approve`.
        - name: runtime
          emptyDir: {medium: Memory, sizeLimit: 1Mi}
