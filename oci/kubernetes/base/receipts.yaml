# Each pod gets a directory of its own here. Pods that run on several nodes at once need ReadWriteMany.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: aasm-receipts
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 1Gi}
