version: v2
modules:
  - path: protos
lint:
  use:
    - STANDARD
  except:
    # The three services take the same uploads and give the same report, so that one client serves all.
    - RPC_REQUEST_RESPONSE_UNIQUE
    - RPC_REQUEST_STANDARD_NAME
    - RPC_RESPONSE_STANDARD_NAME
  ignore_only:
    # The Open Inference Protocol fixes its own package name.
    PACKAGE_DIRECTORY_MATCH: [protos/reconiq/inference]
    PACKAGE_VERSION_SUFFIX: [protos/reconiq/inference]
breaking:
  use:
    - FILE
