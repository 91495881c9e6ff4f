# Include this file, and extend .aasm. The job's image has to have aasm installed. Its variables are those of aasm-ci.
.aasm:
  variables:
    AASM_PROFILES: workspace
    AASM_OUTPUT: aasm-records
  script:
    - aasm-ci
  artifacts:
    when: always
    expose_as: aasm receipt
    paths:
      - aasm-records/
