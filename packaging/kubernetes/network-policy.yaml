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
    - to:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: kube-system
          podSelector:
            matchLabels:
              k8s-app: kube-dns
        # NodeLocal DNSCache is no pod that a selector could match. It listens on a link-local
        # address or on the kube-dns Service's, which differs between clusters. Replace these
        # ranges with the `nameserver` in a pod's /etc/resolv.conf.
        - ipBlock: {cidr: 169.254.0.0/16}
        - ipBlock: {cidr: 10.0.0.0/8}
        - ipBlock: {cidr: 100.64.0.0/10}
        - ipBlock: {cidr: 172.16.0.0/12}
        - ipBlock: {cidr: 192.168.0.0/16}
        - ipBlock: {cidr: 34.118.224.0/20}  # GKE's default range for Services
        - ipBlock: {cidr: "fd00::/8"}
      ports:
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
