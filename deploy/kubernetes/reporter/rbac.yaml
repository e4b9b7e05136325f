apiVersion: v1
kind: ServiceAccount
metadata:
  name: orbit-reporter
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: orbit-reporter
rules:
  - apiGroups: [""]
    resources: [limitranges, namespaces, nodes, pods, resourcequotas]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: orbit-reporter
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: orbit-reporter}
subjects:
  - {kind: ServiceAccount, name: orbit-reporter, namespace: orbit}
