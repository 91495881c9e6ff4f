# A Job whose command runs under aasm. An overlay names the images, and replaces the policy and the command.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - job.yaml
  - network-policy.yaml
  - receipts.yaml
configMapGenerator:
  - name: aasm-policy
    files:
      - policy.yaml
