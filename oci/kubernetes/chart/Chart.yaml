apiVersion: v2
name: aasm
description: Runs a Job under aasm, or installs aasm-oci on nodes as a RuntimeClass
type: application
version: 0.2.0
kubeVersion: ">=1.29.0-0"
