site_name: napari-slide2pixel
theme:
  name: mkdocs
  highlightjs: false  # it would be fetched from another site
  navigation_depth: 3
validation:
  anchors: warn
  omitted_files: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: google
            heading_level: 3
            inherited_members: true
            members_order: source
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
            filters: ["!^_"]
nav:
  - Start: index.md
  - For pathologists:
      - install.md
      - napari.md
      - explanations.md
      - study.md
      - compare.md
  - For scientists:
      - training.md
      - models.md
      - batch.md
      - method.md
      - evaluation.md
      - performance.md
  - Files:
      - slides.md
      - annotations.md
      - manifest.md
      - formats.md
  - For programmers:
      - reference.md
      - api.md
      - architecture.md
