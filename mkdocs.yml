site_name: downsift
site_description: Exact, fast under-sampling of imbalanced classification data
theme: readthedocs
exclude_docs: |
  figures/*.py
validation:
  anchors: warn
  omitted_files: warn
nav:
  - index.md
  - shrinking.md
  - choosing.md
  - Methods:
      - rules.md
      - selecting.md
      - cleaning.md
      - condensing.md
      - generating.md
      - matching.md
  - Using it:
      - tables.md
      - models.md
      - comparing.md
      - thresholds.md
      - command-line.md
      - files.md
      - long-tailed-text.md
      - custom-samplers.md
      - pictures.md
      - large-data.md
      - daily-sampling.md
      - imbalanced-learn.md
  - Evidence:
      - performance.md
      - study.md
  - api.md
  - architecture.md
markdown_extensions:
  - tables
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            force_inspection: true  # the shared parameters are added to each class at import
            docstring_style: numpy
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            heading_level: 3
