# Copy this folder, and add your policies and ticket.pub. docs/deploying.md has the steps.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: keyhole

resources:
  - namespace.yaml
  - deployment.yaml
  - disruption-budget.yaml
  - service.yaml
  - network-policy.yaml

images:
  - name: keyhole
    newName: registry.example/keyhole
    newTag: 0.1.0

# Each name gets a hash of the contents, so a change replaces the pods. If a policy is bad, the
# first new pod never becomes ready, and the old ones stay.
configMapGenerator:
  - name: keyhole-policies
    files:
      - policies/example.yaml
  - name: keyhole-tickets
    files:
      - ticket.pub
      - revocations
