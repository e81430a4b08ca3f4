"""The use cases, each written once. The API, the pages, the CLI and the workers all call these."""
