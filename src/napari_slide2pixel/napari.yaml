name: napari-slide2pixel
display_name: Slide2Pixel
visibility: public
categories: ["Annotation", "Measurement", "Visualization", "IO"]
contributions:
  commands:
    - id: napari-slide2pixel.read_slide
      title: Open a whole-slide image
      python_name: napari_slide2pixel.plugin.contributions.readers:slide_reader
    - id: napari-slide2pixel.read_annotations
      title: Open annotations
      python_name: napari_slide2pixel.plugin.contributions.readers:annotation_reader
    - id: napari-slide2pixel.write_annotations
      title: Save annotations for QuPath
      python_name: napari_slide2pixel.plugin.contributions.writers:annotation_writer
    - id: napari-slide2pixel.write_labels
      title: Save tile scores or masks for QuPath
      python_name: napari_slide2pixel.plugin.contributions.writers:labels_writer
    - id: napari-slide2pixel.write_outlines
      title: Save a model's outlines for QuPath
      python_name: napari_slide2pixel.plugin.contributions.writers:labels_writer
    - id: napari-slide2pixel.write_attribution
      title: Save attribution maps as OME-Zarr
      python_name: napari_slide2pixel.plugin.contributions.writers:attribution_writer
    - id: napari-slide2pixel.synthetic_sample
      title: Draw a synthetic liver slide
      python_name: napari_slide2pixel.plugin.contributions.samples:synthetic_liver
    - id: napari-slide2pixel.real_sample
      title: Download a real H&E slide
      python_name: napari_slide2pixel.plugin.contributions.samples:real_skin
    - id: napari-slide2pixel.workbench
      title: Score, explain and compare
      python_name: napari_slide2pixel.plugin.tabs.workbench:Workbench
    - id: napari-slide2pixel.score
      title: Score a slide
      python_name: napari_slide2pixel.plugin.tabs.score.widget:ScoreWidget
    - id: napari-slide2pixel.explain
      title: Explain tiles
      python_name: napari_slide2pixel.plugin.tabs.explain.widget:ExplainWidget
    - id: napari-slide2pixel.metrics
      title: Compare explanations with annotations
      python_name: napari_slide2pixel.plugin.tabs.metrics.widget:MetricsWidget
    - id: napari-slide2pixel.study
      title: Read a ranked study
      python_name: napari_slide2pixel.plugin.tabs.study.widget:StudyWidget
    - id: napari-slide2pixel.train
      title: Train a model from slide labels
      python_name: napari_slide2pixel.plugin.tabs.train.widget:TrainWidget
  readers:
    - command: napari-slide2pixel.read_slide
      filename_patterns:
        ["*.svs", "*.tif", "*.tiff", "*.btf", "*.tf8", "*.tf2", "*.ptif", "*.ptiff", "*.qptiff",
         "*.ndpi", "*.vms", "*.vmu", "*.mrxs", "*.scn", "*.bif", "*.czi", "*.svslide", "*.avs",
         "*.dcm", "*.dicom", "*.zarr", "*.png", "*.jpg", "*.jpeg"]
      accepts_directories: true
    - command: napari-slide2pixel.read_annotations
      filename_patterns: ["*.geojson", "*.json", "*.geojson.gz", "*.json.gz", "*.xml", "*.ndpa",
        "*.annotations"]
      accepts_directories: false
  writers:
    - command: napari-slide2pixel.write_annotations
      display_name: QuPath GeoJSON
      layer_types: ["shapes"]
      filename_extensions: [".geojson"]
    # With a second, optional type, napari's own writers stay the default for plain layers.
    - command: napari-slide2pixel.write_labels
      display_name: QuPath GeoJSON
      layer_types: ["labels", "tracks?"]
      filename_extensions: [".geojson"]
    - command: napari-slide2pixel.write_outlines
      display_name: QuPath GeoJSON
      layer_types: ["vectors", "tracks?"]
      filename_extensions: [".geojson"]
    - command: napari-slide2pixel.write_attribution
      display_name: Attribution maps as OME-Zarr
      layer_types: ["image", "tracks?"]
      filename_extensions: [".zarr"]
  sample_data:
    - command: napari-slide2pixel.synthetic_sample
      key: synthetic-liver
      display_name: Synthetic liver with necrosis
    - command: napari-slide2pixel.real_sample
      key: cmu-1-small-region
      display_name: Real skin (CMU-1, 2 MB download)
  widgets:
    - command: napari-slide2pixel.workbench
      display_name: All steps
    - command: napari-slide2pixel.score
      display_name: Score
    - command: napari-slide2pixel.explain
      display_name: Explain
    - command: napari-slide2pixel.metrics
      display_name: Metrics
    - command: napari-slide2pixel.study
      display_name: Study
    - command: napari-slide2pixel.train
      display_name: Train
