"""Damaged or unsound data is refused, with the file and the cause."""

import io
import os
import shutil
import tarfile
import tracemalloc
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import rewrite

import rpmlib
from rpmlib.data.collection import Puzzles
from rpmlib.data.leaks import check_trainable
from rpmlib.data.puzzle import Store

NPZ, XML = "center_single/RAVEN_3_train.npz", "center_single/RAVEN_3_train.xml"


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"image": np.zeros((16, 80, 80), np.uint8)}, r"shape \(16, 80, 80\)"),
        ({"image": np.zeros((160, 160, 16), np.uint8)}, r"shape \(160, 160, 16\)"),
        ({"image": np.zeros((16, 80, 60), np.uint8)}, r"shape \(16, 80, 60\)"),
        ({"image": np.full((16, 160, 160), 0.5)}, "background of 1 or 255"),
        ({"image": np.full((16, 160, 160), np.nan)}, "background of 1 or 255"),
        ({"image": np.resize([-1.0, 1.0], (16, 160, 160))}, "background of 1 or 255"),
        ({"image": np.full((16, 160, 160), 256)}, "whole numbers from 0 to 255"),
        ({"target": 8}, "'target' is 8"),
        ({"target": -1}, "'target' is -1"),
        ({"target": [1, 2]}, "one whole number"),
        ({"without": ["target"]}, "no 'target'"),
        ({"without": ["image"]}, "no 'image'"),
        ({"meta_matrix": np.ones((8, 9), np.uint8)}, "row 0 of 'meta_matrix'"),
        ({"without": ["image", "target"]}, "no 'image'"),
        ({"meta_matrix": np.eye(12, 9, -8)}, "is no rule on"),
        ({"meta_matrix": np.ones(3)}, "'meta_matrix' is float64"),
    ],
)
def test_wrong_arrays(folder, changes, cause):
    rewrite(folder / NPZ, **changes)
    with pytest.raises(ValueError, match=f"{NPZ}: .*{cause}"):
        rpmlib.load(folder)


def test_pickles_are_not_opened(folder, tmp_path):
    class Marker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "unpickled"),)

    rewrite(folder / NPZ, target=np.array([Marker()]))
    with pytest.raises(ValueError, match=f"{NPZ}: 'target' holds pickled objects"):
        rpmlib.load(folder)
    assert not (tmp_path / "unpickled").exists()


@pytest.mark.parametrize("name", [NPZ, XML])
@pytest.mark.slow
def test_random_damage_is_named_or_harmless(folder, name):
    for other in folder.glob("*/*"):
        if other.with_suffix(".npz") != folder / NPZ:
            other.unlink()
    whole, random = (folder / name).read_bytes(), np.random.default_rng(0)
    fingerprint, refusals = rpmlib.load(folder).fingerprint(), []
    for i in range(120):
        at = int(random.integers(len(whole))) if i else 0
        (folder / name).write_bytes(whole[:at] + (b"\xfe" + whole[at + 1 :] if i % 3 else b""))
        try:
            assert rpmlib.load(folder).fingerprint() == fingerprint
        except ValueError as error:
            refusals.append(str(error))
    assert len(refusals) > 90
    assert all(name in message for message in refusals)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (' Type="', ' Type="9', "Type is out of range"),
        ('bbox="[0.5', 'bbox="[0.4', "no slot"),
        ('name="Constant"', 'name="XOR"', "four known rules"),
        ('"Center_Single"', '"Mesh_Layout"', "none of the seven layouts"),
        ("<Data>", '<!DOCTYPE Data [<!ENTITY a "aaaa">]><Data>', "DOCTYPE"),
    ],
)
def test_wrong_xml(folder, old, new, cause):
    (folder / XML).write_text((folder / XML).read_text().replace(old, new))
    with pytest.raises(ValueError, match=f"{XML}: .*{cause}"):
        rpmlib.load(folder)


def test_xml_of_another_puzzle(folder):
    shutil.copy(folder / "center_single/RAVEN_4_train.xml", folder / XML)
    with pytest.raises(ValueError, match=f"{NPZ}: its XML file gives"):
        rpmlib.load(folder)


def huge_array(folder):
    np.savez_compressed(folder / NPZ, image=np.zeros(200 << 20, np.uint8), target=0)


def lying_header(folder):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "|u1", "fortran_order": False, "shape": (1 << 30,)}
    )
    with zipfile.ZipFile(folder / NPZ, "w") as archive:
        archive.writestr("image.npy", header.getvalue())


def huge_xml(folder):
    os.truncate(folder / XML, 1 << 30)


def huge_member(folder):
    with zipfile.ZipFile(
        folder.parent / "set.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1
    ) as archive:
        archive.writestr(XML, bytes(200 << 20))
    return folder.parent / "set.zip"


@pytest.mark.parametrize("spoil", [huge_array, lying_header, huge_xml, huge_member])
def test_oversized_input_is_refused_without_being_held(folder, spoil):
    path = spoil(folder) or folder
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=r"RAVEN_3_train.*limit"):
            rpmlib.load(path)
        assert tracemalloc.get_traced_memory()[1] < 60 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "xztar", "bztar"])
@pytest.mark.parametrize("share", [0, 0.02, 0.5, 0.9])
def test_truncated_archives(folder, kind, share):
    path = shutil.make_archive(folder.parent / "set", kind, folder)
    os.truncate(path, int(share * os.path.getsize(path)))
    with pytest.raises(ValueError, match=r"set\..*truncated"):
        rpmlib.load(path)


@pytest.mark.parametrize("cut_off", [True, False])
def test_a_tar_cut_or_damaged_between_two_files(folder, cut_off):
    path = shutil.make_archive(folder.parent / "set", "tar", folder)
    with tarfile.open(path) as tar:
        cut = tar.getmembers()[30].offset
    with open(path, "r+b") as stream:
        stream.seek(cut)
        stream.truncate() if cut_off else stream.write(b"damage")
    with pytest.raises(ValueError, match="truncated"):
        rpmlib.load(path)


def test_wrong_parquet(tmp_path):
    path = tmp_path / "train-00000-of-00001.parquet"
    pq.write_table(pa.table({"target": [1]}), path)
    with pytest.raises(ValueError, match=r"train-00000.*lacks the columns"):
        rpmlib.load(path)
    os.truncate(path, 50)
    with pytest.raises(ValueError, match=r"train-00000.*no readable parquet"):
        rpmlib.load(path)


def test_a_puzzle_whose_name_gives_no_split(folder):
    (folder / "train").mkdir()
    (folder / NPZ).rename(folder / "train" / "3.npz")
    with pytest.raises(ValueError, match=r"no splits for 1 of its 30 puzzles.*train/3\.npz"):
        rpmlib.train(dataset=folder)


def test_a_puzzle_whose_name_gives_two_splits(folder):
    (folder / NPZ).rename(folder / "test_3_train.npz")
    with pytest.raises(ValueError, match=r"test_3_train\.npz: .*at most one split"):
        rpmlib.load(folder)


def test_missing_things(folder, tmp_path):
    with pytest.raises(FileNotFoundError, match="nowhere"):
        rpmlib.load(tmp_path / "nowhere")
    (tmp_path / "empty").mkdir()
    with pytest.raises(ValueError, match="empty: it holds no puzzles"):
        rpmlib.load(tmp_path / "empty")
    (folder / "distribute_four").symlink_to(tmp_path / "unmounted")
    with pytest.raises(FileNotFoundError, match=r"leads nowhere.*distribute_four"):
        rpmlib.load(folder)


@pytest.mark.parametrize("opener", [rpmlib.load, rpmlib.open_dataset])
def test_a_mistyped_path(folder, opener):
    with pytest.raises(FileNotFoundError, match=r"mean I-RAVEN for IRAVEN.*IRAVEN/center_single"):
        opener(folder.parent / "IRAVEN" / "center_single")
    with pytest.raises(ValueError, match="path is empty"):
        opener("")


def test_training_refuses_an_empty_split(folder):
    for file in folder.glob("*/*_val.*"):
        file.unlink()
    with pytest.raises(ValueError, match="empty val split"):
        rpmlib.train(dataset=folder)


def test_training_refuses_two_datasets(folder):
    rpmlib.generate("raven", 10).export(folder.parent / "RAVEN")
    assert len(rpmlib.load(folder.parent)) == 100
    with pytest.raises(
        ValueError, match=r"two datasets.*I-RAVEN/center_single/.* and RAVEN/center_single/"
    ):
        rpmlib.train(dataset=folder.parent)


@pytest.mark.parametrize("split", ["val", "test"])
@pytest.mark.parametrize("order", [range(16), [*range(8), *range(15, 7, -1)]])
def test_training_refuses_a_leak(folder, split, order):
    copy = shutil.copy(folder / NPZ, folder / f"center_single/RAVEN_77_{split}.npz")
    rewrite(copy, image=np.load(copy)["image"][list(order)])
    with pytest.raises(ValueError, match=f"train and {split} share 1 .*{NPZ} = .*RAVEN_77_{split}"):
        rpmlib.train(dataset=folder)


@pytest.mark.parametrize("rows", [range(8), [3, 4, 5, 0, 1, 2, 6, 7]])
@pytest.mark.parametrize(
    ("number", "first", "second"), [(3, "train", "test"), (3, "train", "val"), (6, "val", "test")]
)
def test_training_refuses_a_question_with_other_wrong_candidates(
    folder, small, number, first, second, rows
):
    twin = rpmlib.generate("raven", 10, layouts="C")[number]
    assert {x.tobytes() for x in twin.images} != {x.tobytes() for x in small[number].images}
    copy = folder / f"center_single/RAVEN_77_{second}.npz"
    np.savez(copy, image=twin.images[[*rows, *range(8, 16)]], target=twin.target)
    shared = f"{first} and {second} share 1 .*right answer.*RAVEN_{number}_{first}.* = .*RAVEN_77"
    with pytest.raises(ValueError, match=shared):
        rpmlib.train(dataset=folder)


def test_a_question_that_the_generator_draws_twice_by_chance_is_no_leak(small):
    records = small._store.records.copy()
    records["question_hash"][8] = records["question_hash"][0]
    assert check_trainable(Puzzles(Store("large", records))) is None
