# Eight test shards, four at a time, each in a sandbox of its own.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
nameSuffix: -shards
images:
  - {name: aasm, newName: localhost/aasm, newTag: dev}
  - {name: workload, newName: docker.io/library/busybox, newTag: "1.37"}
patches:
  - patch: |-
      apiVersion: batch/v1
      kind: Job
      metadata: {name: sandboxed}
      spec:
        completionMode: Indexed
        completions: 8
        parallelism: 4
        backoffLimit: null
        backoffLimitPerIndex: 0
        template:
          spec:
            containers:
              - name: job
                args: [sh, -c, 'echo "running shard $JOB_COMPLETION_INDEX of 8"']
  - patch: |-
      apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: aasm-receipts}
      spec:
        accessModes: [ReadWriteMany]
