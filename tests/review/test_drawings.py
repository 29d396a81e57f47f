import shapely

from napari_slide2pixel.annotations.regions import Region
from napari_slide2pixel.review.drawings import Drawings, Label, outlines_by_reader, provisional_key

RING = shapely.box(0, 0, 90, 90) - shapely.box(20, 20, 30, 30)
SQUARE = shapely.box(5, 5, 9, 9)


def listed(root, slide="hash"):
    by_reader = outlines_by_reader(root, slide).items()
    return {who: [(each.geometry, each.class_name) for each in own] for who, own in by_reader}


def test_readers_never_overwrite_each_other_and_a_name_is_no_path(tmp_path):
    store, names = Drawings(tmp_path / "results"), ["../../a", "a", "_a", "CON", "李", "王" * 300]
    for name in names:
        store.save("hash", Label(reader=name, id="same"), [Region(RING, name)])
    assert listed(tmp_path / "results") == {name: [(RING, name)] for name in names}
    assert [path.name for path in tmp_path.iterdir()] == ["results"]
    store.save("hash", Label(reader="A", id="same"), [])
    assert listed(tmp_path / "results")["A"] == []


def test_outlines_with_no_name_or_hash_yet_get_them_later(tmp_path):
    (slide := tmp_path / "a.svs").write_bytes(b"pixels")
    store = Drawings(tmp_path)
    store.save(provisional_key(slide), Label(), [Region(SQUARE, "Fat")])
    store.save("hash", Label(reader="R"), [Region(RING, "Necrosis")])
    store.rekey(provisional_key(slide.rename(tmp_path / "b.svs")), "hash")
    assert listed(tmp_path)[""] == [(SQUARE, "Fat")]
    store.claim("R")
    assert {*listed(tmp_path)["R"]} == {(SQUARE, "Fat"), (RING, "Necrosis")}
    assert list(listed(tmp_path)) == ["R"]

    store.save("hash", Label(reader="Other"), [Region(RING, "Fat")])
    for _ in range(2):
        Drawings(tmp_path / "results").take_in(store, "hash", "R")
    assert listed(tmp_path / "results") == {"R": listed(tmp_path)["R"]}
