apiVersion: 1
providers:
  - name: clutterlib
    type: file
    options: {path: $CLUTTERLIB_BOARDS}
