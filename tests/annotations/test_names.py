from types import SimpleNamespace

import numpy as np
import pytest
import shapely

import napari_slide2pixel as s2p
from napari_slide2pixel.annotations.read import other_slide_note
from napari_slide2pixel.annotations.regions import Annotations, Region
from napari_slide2pixel.annotations.truth import class_for, class_note
from napari_slide2pixel.explaining.explanation import Explanation
from napari_slide2pixel.geometry import Tile
from tests import making

NO_LESIONS = (
    "Normal,healthy liver,Benign,NEGATIVE,Fold,Tissue folds,Artefact,artifact_2,Blur,Out of focus,"
    "Pen mark,Air bubble,ROI,roi1,Region*,Region of interest,Tissue,Ignore*,Background,"
    "no necrosis,non-tumor,NonTumour,nontumor,tumour-free,NormalTissue,Parenchyma"
)
LESIONS = "Tumor,Abnormal,Tumour region,necrotic tissue,Nodule,Focus,Layer 1,Unclassified,1"


def test_a_lone_class_is_the_lesion_unless_its_name_says_otherwise():
    assert [name for name in NO_LESIONS.split(",") if class_for("necrosis", [name])] == []
    assert [name for name in LESIONS.split(",") if not class_for("necrosis", [name])] == []
    assert class_for("fold", ["Fold", "Tumor"]) == "Fold"
    assert class_for("necrosis", ["Normal", "Tumor"]) is None


def test_a_comparison_never_merges_classes_unasked():
    def area(*classes):
        rows = [Region(shapely.box(0, n, 4, n + 1), name) for n, name in enumerate(classes)]
        explanation = Explanation(Tile(0, 0, 4), 1, {"abs": np.linspace(0, 1, 16).reshape(4, 4)})
        table = s2p.compare_with_annotations([explanation], Annotations(rows), kind="abs")
        return table["precision_chance"].item()

    assert area("Tumor") == 0.25
    with pytest.warns(UserWarning, match="'Tumor' was taken for the lesion"):
        assert area("Tumor", "Normal", "roi") == 0.25
    for classes in (["Fold"], ["Tumor", "Stroma"]):
        with pytest.raises(s2p.Slide2PixelError, match="which marks the lesion"):
            area(*classes)


def test_a_class_of_another_name_is_remarked_on():
    assert class_note("necrosis", "NECROSIS") == class_note("necrosis", None) == ""
    assert "'Tumor' was taken for the model's lesion, necrosis" in class_note("necrosis", "Tumor")


@pytest.mark.parametrize(
    ("slide", "own", "others"),
    [
        (
            "12345",
            "12345.svs.geojson,012345_mask.png,12345.predicted.geojson.gz,annotations.xml,"
            "reader2.xml,annotations (1).xml,export_2024-05-01.json,tumor_v2.xml,mask_32x.png",
            "12346.geojson,123456.xml,1234_mask.png,annotations_12346.xml,7.xml",
        ),
        ("tumor_001", "Tumor_001.xml,tumor.xml", "tumor_002.xml,normal_001.xml"),
        ("S12-A1_HE", "S12-A1.xml,s12_a1_smith.xml", "S12-A2_HE.xml,S12-B1.xml"),
        ("liver", "liver 100.xml,lesions.xml", "kidney.xml"),
    ],
)
def test_a_file_named_for_another_slide_is_told_from_a_generic_one(tmp_path, slide, own, others):
    (tmp_path / "kidney.svs").touch()
    named = SimpleNamespace(name=slide, path=tmp_path / f"{slide}.svs")
    names = f"{own},{others}".split(",")
    assert [name for name in names if other_slide_note(tmp_path / name, named)] == others.split(",")


def test_reading_another_slides_file_warns(tmp_path):
    slide = s2p.open_slide(making.write_slide(tmp_path / "12345.tif", making.noise(256, 256)))
    path = making.write_geojson(tmp_path / "12346.geojson", (shapely.box(0, 0, 9, 9), "A"))
    with pytest.warns(UserWarning, match="12346.geojson is named for another slide"):
        s2p.read_annotations(path, slide)
