# A namespace whose pods can reach keyhole and nothing else. pod.yaml is an example of one.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: agents

resources:
  - namespace.yaml
  - network-policy.yaml
