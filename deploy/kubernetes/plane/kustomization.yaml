apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: orbit
resources: [../namespace, plane.yaml]
images:
  - {name: orbit, newName: orbit, newTag: 0.3.0} # Name the image that you built and pushed.
configMapGenerator:
  - name: orbit-budgets
    files: [budgets.yaml]
