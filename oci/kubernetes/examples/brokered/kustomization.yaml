# A job that calls an API with a key that it never has. First:
#   kubectl create secret generic aasm-secrets --from-file=api-token=PATH
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
images:
  - {name: aasm, newName: localhost/aasm, newTag: dev}
  - {name: workload, newName: docker.io/curlimages/curl, newTag: 8.11.1}
configMapGenerator:
  - name: aasm-policy
    behavior: replace
    files:
      - policy.yaml
patches:
  - patch: |-
      apiVersion: batch/v1
      kind: Job
      metadata: {name: sandboxed}
      spec:
        template:
          spec:
            containers:
              - name: job
                args: [sh, -c, 'curl -fsS -H "Authorization: Bearer $API_TOKEN" https://api.example.com/']
