# Include this file, and extend .aasm. The job's image has to have aasm installed. Its variables are those of aasm-ci.
.aasm:
  variables:
    AASM_PROFILES: ci
    AASM_OUTPUT: aasm-records
  script:
    - aasm-ci
  artifacts:
    when: always
    expose_as: aasm receipt
    paths:
      - aasm-records/

# The same, and it keeps the sandbox's cache between jobs.
.aasm-cached:
  extends: .aasm
  variables:
    AASM_CACHE: .aasm-cache
  cache:
    key: aasm-$CI_JOB_NAME_SLUG
    paths:
      - .aasm-cache/
