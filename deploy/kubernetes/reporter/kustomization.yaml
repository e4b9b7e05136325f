apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: orbit
resources: [../namespace, rbac.yaml, reporter.yaml]
images:
  - {name: orbit, newName: orbit, newTag: 0.3.0} # Name the image that you built and pushed.
configMapGenerator:
  - name: orbit-reporter
    literals:
      - ORBIT_NAME=my-cluster # As in its certificate.
      - ORBIT_FLEET=orbit-plane.orbit.svc:7400
