# For keyhole's own pods. The agents' is in agents/.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: keyhole
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: keyhole
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels:
              keyhole/client: "true"
      ports:
        - {protocol: TCP, port: 3128}
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
      ports:
        - {protocol: TCP, port: 9090}
  egress:
    # To any address: a resolver on the node, such as NodeLocal DNSCache, is no pod that a selector
    # could match, and its address differs between clusters.
    - ports:
        - {protocol: UDP, port: 53}
        - {protocol: TCP, port: 53}
    # keyhole refuses private addresses itself; this holds if its proxy is taken over. Add the
    # ports that your rules name, and the ranges in `upstream.private`.
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except:
              - 10.0.0.0/8
              - 100.64.0.0/10  # with Alibaba's metadata service
              - 168.63.129.16/32  # Azure's
              - 169.254.0.0/16
              - 172.16.0.0/12
              - 192.0.0.192/32  # Oracle's
              - 192.168.0.0/16
        - ipBlock:
            cidr: 2000::/3
      ports:
        - {protocol: TCP, port: 443}
        - {protocol: TCP, port: 80}
