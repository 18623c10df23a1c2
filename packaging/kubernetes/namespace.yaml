# Whoever can create a pod here can read the keys, so agents belong in another namespace.
apiVersion: v1
kind: Namespace
metadata:
  name: keyhole
  labels:
    pod-security.kubernetes.io/enforce: restricted
