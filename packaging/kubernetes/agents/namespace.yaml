apiVersion: v1
kind: Namespace
metadata:
  name: agents
  labels:
    keyhole/client: "true"
    # This forbids hostNetwork, which would put a pod beyond any NetworkPolicy.
    pod-security.kubernetes.io/enforce: restricted
