# There is no rule for DNS: the cluster's resolver forwards any name, and a name can carry data.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: only-keyhole
spec:
  podSelector: {} # every pod, so that a missing label opens nothing
  policyTypes: [Ingress, Egress]
  egress:
    - to:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: keyhole
          podSelector:
            matchLabels:
              app.kubernetes.io/name: keyhole
      ports:
        - {protocol: TCP, port: 3128}
