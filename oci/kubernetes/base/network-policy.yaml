# A second boundary, around the whole pod: nothing comes in, and only DNS and HTTPS to public addresses go out.
# The sidecar's allowlist narrows that to names. Add a rule for any other port, or for a host in the cluster.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: sandboxed
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: aasm, app.kubernetes.io/component: job, app.kubernetes.io/instance: sandboxed}
  policyTypes: [Ingress, Egress]
  egress:
    - to:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}
          podSelector: {matchLabels: {k8s-app: kube-dns}}
      ports: [{protocol: UDP, port: 53}, {protocol: TCP, port: 53}]
    - to:
        - ipBlock: {cidr: 0.0.0.0/0, except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]}
        - ipBlock: {cidr: "2000::/3"}
      ports: [{protocol: TCP, port: 443}]
