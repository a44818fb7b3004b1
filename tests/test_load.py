"""Every form in which people keep a dataset gives the same puzzles."""

import io
import os
import shutil
import tarfile
import zipfile
from dataclasses import replace

import cv2
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from helpers import assert_same_puzzles, rewrite

import rpmlib
from rpmlib.data.io.xml_format import format_xml
from rpmlib.training.evaluation import model_input

FIRST = "center_single/RAVEN_0_train.npz"


def test_exported_and_reloaded_puzzles_give_a_model_the_same_tensor(small, exported):
    loaded = rpmlib.load(exported)
    assert_same_puzzles(loaded, small)
    model = rpmlib.build_model("hcv_arr")
    assert torch.equal(model_input(model, loaded), model_input(model, small))


def test_export_writes_what_the_originals_do(originals, tmp_path):
    archive = originals / "data" / "samples" / "I-RAVEN.tar.xz"
    rpmlib.load(archive).spread(35).export(tmp_path / "I-RAVEN")
    compared = 0
    with tarfile.open(archive) as tar:
        for member in tar:
            if member.name.endswith(".npz") and (tmp_path / member.name).exists():
                theirs, ours = (
                    np.load(io.BytesIO(tar.extractfile(member).read())),
                    np.load(tmp_path / member.name),
                )
                assert sorted(ours) == sorted(theirs)
                for key in theirs:
                    np.testing.assert_array_equal(ours[key], theirs[key], strict=True)
                compared += 1
    assert compared == 35


def test_export_overwrites_nothing(small, folder):
    before = rpmlib.load(folder).fingerprint()
    with pytest.raises(FileExistsError, match="RAVEN_0_train"):
        rpmlib.generate("raven", 10).export(folder)
    assert rpmlib.load(folder).fingerprint() == before


def deep(folder):
    (root := folder.parent / "download" / "data" / "RAVEN-10000-release").mkdir(parents=True)
    folder.rename(root / "RAVEN-10000")
    return folder.parent / "download"


def renamed(folder):
    for i, layout in enumerate(sorted(folder.iterdir(), reverse=True)):
        layout.rename(folder / f"données [{i}] subset")
    return folder


def misleading_folders(folder):
    (folder / "pretrained" / "train").mkdir(parents=True)
    (folder / "center_single").rename(folder / "pretrained" / "train" / "distribute_four")
    return folder


def split_folders(folder):
    for file in list(folder.glob("*/*")):
        (home := folder / file.stem.split("_")[-1] / file.parent.name).mkdir(
            parents=True, exist_ok=True
        )
        file.rename(home / file.name)
    return folder


def linked(folder):
    (root := folder.parent / "links").mkdir()
    for layout in folder.iterdir():
        (root / layout.name).symlink_to(layout)
    (root / "loop").symlink_to(root)
    (root / "twice").symlink_to(folder / "center_single")
    return root


def littered(folder):
    for name in (
        ".DS_Store",
        "Thumbs.db",
        "README.md",
        "center_single/._RAVEN_0_train.npz",
        "center_single/RAVEN_0_train.npz:Zone.Identifier",
        "__MACOSX/center_single/RAVEN_0_train.npz",
        ".ipynb_checkpoints/RAVEN_0_train.npz",
        "center_single/RAVEN_0_train_rule_comp0.npz",
        "cache/train_80/RAVEN_0_train.npz",
        "cache/neutral/test_80/RAVEN_8_test.npz",
        "project.xml",
    ):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(b"\0junk")
    np.savez(folder / "train_mean.npz", mean=np.zeros(3))
    pq.write_table(pa.table({"accuracy": [0.5]}), folder / "results.parquet")
    (folder / "fuse").mkdir()
    return folder


def rescaled(dtype, white):
    def form(folder):
        for file in folder.glob("*/*.npz"):
            rewrite(file, image=(np.load(file)["image"] / 255 * white).astype(dtype))
        return folder

    form.__name__ = f"{dtype}_up_to_{white}"
    return form


def with_side_files(folder):
    for file in list(folder.glob("*/*.npz")):
        image, target = (np.load(file)[key] for key in ("image", "target"))
        half, stem = image[:, ::2, ::2], file.with_suffix("")
        np.savez(f"{stem}_comp0_rule.npz", type_rule=1)
        np.savez(f"{stem}.small.npz", image=half / np.float32(255), target=target)
        np.savez(f"{stem}_standardised.npz", image=half / np.float32(128) - 1)
        np.savez(file.with_name(f"labels_{file.name}"), target=target)
        np.savez(file.with_name(f"edges{file.stem.split('_')[1]}.npz"), image=half[0])
        (other := folder / "resized" / file.parent.name).mkdir(parents=True, exist_ok=True)
        np.savez(other / file.name, image=half, target=target)
    np.savez(folder / "center_single" / "RAVEN_0_train.f.npz", **np.load(folder / FIRST))
    np.savez(folder / "features_2048.npz", target=np.array([{}]))
    np.savez(folder / "RAVEN_99_train_rule_comp0.npz", type_rule=1)  # of a deleted puzzle
    return folder


def xml_alone(folder):
    for file in folder.glob("*/*.npz"):
        file.unlink()
    return folder


def zipped_xml_alone(folder):
    return shutil.make_archive(folder.parent / "set", "zip", xml_alone(folder))


def beside_its_archive(folder):
    shutil.move(shutil.make_archive(folder.parent / "copy", "zip", folder), folder)
    return folder


def archived(kind, name=None):
    def form(folder):
        path = shutil.make_archive(
            folder.parent / "set", kind, folder.parent, littered(folder).name
        )
        return shutil.move(path, folder.parent / name) if name else path

    form.__name__ = f"{kind}_named_{name}"
    return form


def folder_with_one_archive(folder):
    return os.path.dirname(
        shutil.make_archive(folder.parent / "downloads" / "set", "gztar", folder)
    )


def shuffled_tar(folder):
    files = sorted(folder.glob("*/*"))
    with tarfile.open(folder.parent / "set.tar", "w") as tar:
        for i in np.random.default_rng(0).permutation(len(files)):
            tar.add(files[i], files[i].relative_to(folder))
    return folder.parent / "set.tar"


def windows_zip(folder):
    with zipfile.ZipFile(folder.parent / "SET.ZIP", "w") as archive:
        for file in folder.glob("*/*"):
            archive.writestr(f"{file.parent.name}\\{file.name}", file.read_bytes())
    return folder.parent / "SET.ZIP"


def a_i_raven(folder):
    for file in folder.glob("*/*.npz"):
        old = dict(np.load(file))
        rewrite(
            file,
            structure=old["structure"].astype(str),
            meta_matrix=np.pad(old["meta_matrix"], ((0, 4), (0, 0))),
            meta_answer_mods=np.ones((16, 5), np.uint8),
        )
    return folder


def only_xml_describes(folder):
    for file in folder.glob("*/*.npz"):
        rewrite(file, without=("meta_matrix", "meta_target", "meta_structure", "structure"))
    return renamed(folder)


def resaved_xml(folder):
    for file in folder.glob("*/*.xml"):
        text = '<?xml version="1.0" encoding="utf-16"?>' + file.read_text().replace(
            "><", ">\r\n  <"
        )
        file.write_bytes(text.encode("utf-16"))
    return folder


def write_parquet(folder, name_of):
    root = folder.parent / "hub"
    for layout in folder.iterdir():
        for split in ("train", "val", "test"):
            rows = []
            for file in sorted(layout.glob(f"*_{split}.npz"), reverse=True):
                z = np.load(file)
                png = [
                    {"bytes": cv2.imencode(".png", panel)[1].tobytes(), "path": None}
                    for panel in z["image"]
                ]
                rows.append(
                    {
                        "panels": png[:8],
                        "choices": png[8:],
                        "target": int(z["target"]),
                        "id": int(file.stem.split("_")[1]),
                        "metadata": file.with_suffix(".xml").read_text(),
                        "meta_matrix": z["meta_matrix"].tolist(),
                        "meta_target": [z["meta_target"].tolist()],
                        "meta_structure": [z["meta_structure"].tolist()],
                        "structure": [z["structure"].astype(str).tolist()[:8]],
                    }
                )
            path = root / layout.name / name_of(split.replace("val", "validation"))
            path.parent.mkdir(parents=True, exist_ok=True)
            pq.write_table(pa.Table.from_pylist(rows), path)
    return root


def parquet(folder):
    return write_parquet(folder, lambda split: f"{split}-00000-of-00001.parquet")


def parquet_in_split_folders(folder):
    return write_parquet(folder, lambda split: f"{split}/0000.parquet")


def zipped_parquet(folder):
    return shutil.make_archive(folder.parent / "set", "zip", parquet(folder))


FORMS = [
    deep,
    renamed,
    misleading_folders,
    split_folders,
    linked,
    littered,
    rescaled("float32", 255),
    rescaled("float16", 1),
    with_side_files,
    xml_alone,
    zipped_xml_alone,
    beside_its_archive,
    archived("zip"),
    archived("tar"),
    archived("gztar"),
    archived("xztar"),
    archived("bztar"),
    archived("tar", "plain.tar.gz"),
    folder_with_one_archive,
    shuffled_tar,
    windows_zip,
    a_i_raven,
    only_xml_describes,
    resaved_xml,
    parquet,
    parquet_in_split_folders,
    zipped_parquet,
]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.slow
def test_every_form_gives_the_same_puzzles(form, folder, small, exported):
    loaded = rpmlib.load(form(folder))
    assert_same_puzzles(loaded, small)
    assert loaded.fingerprint() == rpmlib.load(exported).fingerprint()


@pytest.mark.parametrize(
    "without", [(), ("meta_structure",), ("structure", "meta_structure", "meta_matrix")]
)
def test_files_without_xml_or_keys(folder, small, without):
    for file in folder.glob("*/*.npz"):
        file.with_suffix(".xml").unlink()
        rewrite(file, without)
    loaded = rpmlib.load(folder if "structure" in without else renamed(folder))
    assert_same_puzzles(loaded, small, symbols=False)
    assert all(p.symbols is None for p in loaded)
    assert [p.rules for p in loaded] == [() if "meta_matrix" in without else p.rules for p in small]


@pytest.mark.parametrize("rules_key", ["relation_structure_encoded", "meta_matrix"])
@pytest.mark.slow
def test_pgm_is_reshaped_and_trains_from_answers(small, tmp_path, rules_key):
    (root := tmp_path / "attrs.line.type").mkdir()
    for i, p in enumerate(small):
        image = p.images.reshape(160, 160, 16).astype(np.int64)
        np.savez_compressed(
            root / f"PGM_attrs.line.type_{p.split}_{i}.npz",
            image=image,
            target=p.target,
            **{rules_key: np.ones((4, 12), np.int64)},
        )
    loaded = rpmlib.load(root)
    assert np.array_equal(loaded.pixels(160), small.pixels(160))
    assert [p.split for p in loaded] == [p.split for p in small]
    metrics = rpmlib.train(dataset=root).metrics
    assert (metrics["supervision"], list(metrics["test"]["layouts"])) == ("answers", ["pgm"])
    loaded.export(tmp_path / "again")
    assert_same_puzzles(rpmlib.load(tmp_path / "again"), loaded)


def test_keys_that_give_the_answer_away_are_never_read(folder, exported):
    for file in folder.glob("*/*.npz"):  # reading either would raise
        rewrite(file, predict=np.array([{}]), meta_answer_mods=np.array([{}]))
        xml = file.with_suffix(".xml")
        leak = '<Modified_attributes><Candidate id="0" /></Modified_attributes></Data>'
        xml.write_text(xml.read_text().replace("</Data>", leak))
    assert rpmlib.load(folder).fingerprint() == rpmlib.load(exported).fingerprint()


def test_loading_reports_counts_and_what_it_skipped(folder, capsys):
    for file in littered(folder).glob("*/*_val.npz"):
        file.unlink()
    for _ in ("converting", "from the cache"):
        rpmlib.load(folder)
        lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
        assert {
            "I-RAVEN: 24 puzzles",
            "O-IG 6 0 2",
            "The val split is empty.",
            "Skipped 6: XML files without an npz",
            "Skipped 2: resized copies under cache/",
            "Skipped 3: files of other kinds",
            "Skipped 3: data files that hold no puzzle",
        } <= set(lines)


@pytest.mark.parametrize("name", ["RAVEN_3_train", "RAVEN_3_train_v2", "3"])
@pytest.mark.parametrize("cause", ["no 'image'", "truncated"])
def test_a_broken_puzzle_is_not_taken_for_a_side_file(folder, name, cause):
    file = folder / "center_single" / f"{name}.npz"
    (folder / "center_single" / "RAVEN_3_train.npz").rename(file)
    np.savez(file.with_suffix(".small.npz"), image=np.load(file)["image"][:, ::2, ::2], target=0)
    os.truncate(file, 99) if cause == "truncated" else rewrite(file, without=["image"])
    with pytest.raises(ValueError, match=f"center_single/{name}.npz: .*{cause}"):
        rpmlib.load(folder)


def test_another_dataset_at_another_size_is_not_taken_for_copies(folder):
    (other := folder / "other" / "center_single").mkdir(parents=True)
    for p in rpmlib.generate("raven", 10, layouts="C"):
        np.savez(other.parent / p.name, image=p.images[:, ::2, ::2], target=p.target)
    with pytest.raises(ValueError, match=r"other/center_single/.*\(16, 80, 80\).* have 160 px"):
        rpmlib.load(folder)


@pytest.mark.parametrize("side", [80, 96, 224])
def test_resized_files_reach_a_model_of_their_size_unchanged(folder, small, tmp_path, side):
    pixels = small.pixels(side)
    for puzzle, image in zip(small, pixels, strict=True):
        rewrite(folder / puzzle.name, image=image)
    loaded = rpmlib.load(folder)
    assert np.array_equal(loaded.pixels(side), pixels)
    assert np.abs(loaded[0].images.astype(int) - small[0].images).mean() < 3
    assert f"The panels have {side} px." in loaded.report()
    loaded[:3].export(tmp_path / "again")
    assert rpmlib.load(tmp_path / "again").fingerprint() == loaded[:3].fingerprint()


def test_files_without_splits_can_be_scored_but_not_trained_on(folder, small, tmp_path):
    for file in list(folder.glob("*/*")):
        file.rename(file.with_stem(file.stem.rpartition("_")[0]))
    loaded, model = rpmlib.load(folder), rpmlib.build_model("cnn", "smoke")
    assert loaded.counts().sum().to_dict() == {"train": 0, "val": 0, "test": 0, "none": 30}
    expected = rpmlib.evaluate(model, small).assign(split="none")
    assert rpmlib.evaluate(model, loaded).to_dict() == expected.to_dict()
    with pytest.raises(ValueError, match="has no splits for 30 of its 30"):
        rpmlib.train(dataset=folder)
    loaded[:3].export(tmp_path / "again")
    assert_same_puzzles(rpmlib.load(tmp_path / "again"), loaded[:3])


def test_parquet_files_without_splits(folder, small):
    loaded = rpmlib.load(write_parquet(folder, lambda split: f"part-{len(split)}.parquet"))
    assert np.array_equal(loaded.select(split="none").pixels(40), small.pixels(40))


def test_xml_alone_must_determine_the_answer(folder, small):
    symbols = small[0].symbols
    panels = symbols.panels[:8] + (symbols.panels[8 + small[0].target],) * 8
    file = (xml_alone(folder) / small[0].name).with_suffix(".xml")
    file.write_bytes(format_xml(replace(symbols, panels=panels)))
    with pytest.raises(ValueError, match=r"RAVEN_0_train\.xml: its npz is missing.*8 candidates"):
        rpmlib.load(folder)
