# groundmill on KubeRay. See docs/guides/deploying.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: groundmill
resources:
  - network-policy.yaml
  - ray-cluster.yaml
  - workspace.yaml
images:
  - name: groundmill
    newName: YOUR_REGISTRY/groundmill
    newTag: 0.1.0
