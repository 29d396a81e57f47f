site_name: napari-slide2pixel
theme:
  name: mkdocs
  highlightjs: false  # it would be fetched from another site
validation:
  anchors: warn
  omitted_files: warn
nav:
  - Start: index.md
  - Using it:
      - install.md
      - napari.md
      - explanations.md
      - study.md
      - training.md
      - models.md
      - batch.md
  - Evidence:
      - method.md
      - evaluation.md
      - performance.md
  - Reference:
      - reference.md
      - slides.md
      - annotations.md
      - manifest.md
      - formats.md
      - architecture.md
