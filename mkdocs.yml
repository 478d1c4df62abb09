# Zensical builds the site from this file: `make docs`.
site_name: graphattn
site_description: Fused graph attention with edge biases, rules and RDF, for PyTorch Geometric
use_directory_urls: false  # So that site/index.html opens without a server.
exclude_docs: "*.py*"

nav:
  - Start: index.md
  - Models:
      - The layer and its biases: layer.md
      - PyG pipelines: pyg.md
      - Porting a layer: porting.md
      - Sequences: sequences.md
      - The operation: operation.md
      - GPU: gpu.md
  - Knowledge:
      - Knowledge graphs: knowledge.md
      - Rules: rules.md
      - Probabilities: probabilities.md
      - Predicting missing facts: reasoning.md
      - Questions of several hops: questions.md
      - Finding mistakes: audit.md
      - Training a link predictor: training.md
      - Concepts and classification: symbolic.md
  - Tools:
      - Command line: cli.md
      - Pictures: pictures.md
      - Data: datasets.md
  - Evidence:
      - Performance: performance.md
      - Results: results.md
      - Limits: limits.md
  - Architecture: architecture.md
  - API reference: api.md

theme:
  font: false
  features: [content.code.copy, navigation.sections]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_options: {warnings: false}  # Args list only what the signature leaves open.
            extensions: [docs/docstrings.py]
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_source: false
