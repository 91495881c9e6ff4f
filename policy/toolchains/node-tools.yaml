# Programs that Node's tools keep in a cache. Each version is granted alone, so that the job can add others beside it.
when: [package.json]
locations:
  COREPACK_HOME: ${XDG_CACHE_HOME}/node/corepack
  PLAYWRIGHT_BROWSERS_PATH: ${XDG_CACHE_HOME}/ms-playwright
  PUPPETEER_CACHE_DIR: ~/.cache/puppeteer
  CYPRESS_CACHE_FOLDER: ${XDG_CACHE_HOME}/Cypress
environment: [COREPACK_HOME, PLAYWRIGHT_BROWSERS_PATH, PUPPETEER_CACHE_DIR, CYPRESS_CACHE_FOLDER]
read:
  - ${COREPACK_HOME}/v1/*/*
  - ${COREPACK_HOME}/lastKnownGood.json
  - ${PLAYWRIGHT_BROWSERS_PATH}/*-*
  - ${PUPPETEER_CACHE_DIR}/*/*
  - ${CYPRESS_CACHE_FOLDER}/*
