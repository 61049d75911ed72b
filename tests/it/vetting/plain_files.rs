//! A file is inspected as what it is, whichever rule names it.

use std::collections::BTreeMap;
use std::io::Read;

use super::{approve, blocked};
use crate::support::{
    Crate, Image, Manifest, Model, Project, Release, Upstream, catalogue, gzip, sha256, tar, tar_gz, zip,
};

fn locked(upstream: &Upstream, files: &[(&str, Vec<u8>)]) -> Project {
    let urls = files.iter().map(|(name, bytes)| upstream.add_file(&format!("/{name}"), bytes.clone()));
    Project::locked(upstream, &format!("files = {:?}", Vec::from_iter(urls)))
}

fn zlib(bytes: &[u8]) -> Vec<u8> {
    let mut packed = Vec::new();
    flate2::read::ZlibEncoder::new(bytes, flate2::Compression::default()).read_to_end(&mut packed).unwrap();
    packed
}

#[test]
fn a_package_is_found_under_any_name_and_data_is_not() {
    let hooked = catalogue::wheel("hooked", "1.0.0").bytes;
    let sdist = Release::new("old", "1.0").file("setup.py", "setup()").sdist().bytes;
    let config = r#"{"config":{"OnBuild":["RUN make"]}}"#;
    let scripted = tar([("package/package.json", r#"{"scripts":{"postinstall":"make"}}"#)]);
    let packages = [
        ("part.deb", b"!<arch>\ndebian-split    ".to_vec(), "ambiguous-archive"),
        ("old.deb", [&b"0.939000\n2048\n"[..], &tar([("postinst", "")])].concat(), "ambiguous-archive"),
        ("short.deb", [&b"0.93\n\n\n\n99\n"[..], &tar_gz([("preinst", "")])].concat(), "ambiguous-archive"),
        ("blank.deb", crate::support::Deb::new("a b", "1").bytes(), "ambiguous-archive"),
        ("zlib.tgz", zlib(&scripted), "ambiguous-archive"),
        ("twice", gzip(&gzip(&scripted)), "ambiguous-archive"),
        ("thrice", gzip(&zlib(&gzip(&scripted))), "ambiguous-archive"),
        ("hooked-1.0.0-py3-none-any.whl", hooked.clone(), "pth"),
        ("download", hooked.clone(), "pth"),
        ("prefixed.bin", [b"#!/bin/sh\n".to_vec(), hooked].concat(), "pth"),
        ("pip-1-py3-none-any.whl", Release::new("pip", "1").file("pip/__init__.py", "").wheel().bytes, "replaces-tool"),
        ("text-1-py3-none-any.whl", b"no archive".to_vec(), "ambiguous-archive"),
        ("old-1.0.tar.gz", sdist.clone(), "sdist"),
        ("rows.csv", sdist, "sdist"),
        ("main.zip", zip([("tool-main/pyproject.toml", "")]), "sdist"),
        ("flat.tgz", tar_gz([("README", ""), ("setup.py", "")]), "sdist"),
        ("old-1.0.tar.bz2", b"BZh91AY&SY".to_vec(), "ambiguous-archive"),
        ("model.bin", [&b"\x5d\0\0\x80\0"[..], &[0xff; 8], b"\0rest"].concat(), "ambiguous-archive"),
        ("rows.csv.xz", b"\xfd7zXZ\0 rows".to_vec(), "ambiguous-archive"),
        ("old-1.0.post1.tbz", b"BZh91AY&SY".to_vec(), "ambiguous-archive"),
        ("mono.tar.gz", tar_gz([("mono-1/README", ""), ("mono-1/python/pyproject.toml", "")]), "sdist"),
        ("mono.zip", zip([("README", ""), ("a/b/setup.py", "")]), "sdist"),
        ("both.zip", zip([("a-1.dist-info/METADATA", "Name: a"), ("b/setup.py", "")]), "sdist"),
        ("p-1.0.tar.zst", b"\x50\x2a\x4d\x18\0\0\0\0\x28\xb5\x2f\xfd".to_vec(), "ambiguous-archive"),
        ("probe.bin", Crate::new("probe", "1.0.0").build_script().bytes(), "build-script"),
        (
            "image.tar.gz",
            tar_gz([("oci-layout", "{}"), (&format!("blobs/sha256/{}", sha256(config)), config)]),
            "onbuild",
        ),
    ];
    let data = [
        ("hello-1.0.0-py3-none-any.whl", catalogue::wheel("hello", "1.0.0").bytes),
        ("plain.crate", Crate::new("plain", "1.0.0").bytes()),
        ("weights.pth", zip([("model/data.pkl", "import a")])),
        ("tasks.tar.gz", tar_gz([("a/solve.py", ""), ("b/solve.py", ""), ("b/README", ""), ("b/readme", "")])),
        ("rows.z", zlib(&[b'a'; 1000])),
        ("rows.gz.gz", gzip(&gzip(&[b'a'; 1000]))),
        ("model.safetensors", [&376_u64.to_le_bytes()[..], &[b' '; 600]].concat()),
        ("scores.txt", b"0.93\n12\n0.5\n".repeat(100)),
        ("disk.img", vec![0; 600]),
        ("rows.csv.gz", b"\x1f\x8b rows".to_vec()),
        ("config.json", config.into()),
        ("noise.bin", b"noise PK\x05\x06 noise".to_vec()),
        ("empty", Vec::new()),
    ];
    let files = packages.iter().map(|(name, bytes, _)| (*name, bytes.clone())).chain(data);
    let found = blocked(&locked(&Upstream::start(), &Vec::from_iter(files)));
    let first = BTreeMap::from_iter(found.iter().map(|(name, kinds)| (name.as_str(), kinds[0].as_str())));
    assert_eq!(first, packages.iter().map(|(name, _, kind)| (*name, *kind)).collect());
}

#[test]
fn a_plain_file_is_refused_shown_and_approved_like_any_other() {
    let upstream = Upstream::start();
    let files = [
        ("hooked-1.0.0-py3-none-any.whl", catalogue::wheel("hooked", "1.0.0").bytes, "| import "),
        ("source", Release::new("old", "1.0").file("setup.py", "setup()").sdist().bytes, "| setup()"),
        ("mono", tar_gz([("README", ""), ("a/b/setup.py", "inner()")]), "| inner()"),
        ("probe", Crate::new("probe", "1.0.0").build_script().bytes(), "| fn main() {}"),
    ];
    let project = locked(&upstream, &files.clone().map(|(name, bytes, _)| (name, bytes)));
    let door = project.serve();
    for (name, _, code) in files {
        let url = upstream.url(&format!("/{name}"));
        let path = url.replace("http://", "/files/");
        assert!(door.get(&path).expect(403).text().contains("door approve"));
        approve(&project, &[&format!("file:{url}"), "--reason", "read"]).success().says(code);
        project.door(&["reload"]).success();
        door.get(&path).expect(200);
    }
    project.door(&["lock", "--check"]).success();
    project.door(&["audit", "report", "--out", "-"]).success().says("a .pth file that executes");
}

#[test]
fn a_wheel_in_an_artifact_is_found_and_a_project_in_a_layer_is_not() {
    let upstream = Upstream::start();
    let image = Image::new("linux/amd64").layer("app/setup.py", "setup()").manifest();
    upstream.add_image("library/app", "1", &image);
    upstream.add_image(
        "library/wheel",
        "1",
        &image.referrer("application/zip", catalogue::wheel("hooked", "1.0.0").bytes),
    );
    let project = Project::locked(&upstream, "[oci]\napp = \"1\"\nwheel = \"1\"");
    let door = project.serve();
    door.get("/v2/library/app/manifests/1").expect(200);
    door.get("/v2/library/wheel/manifests/1").expect(403);
}

#[test]
fn an_archive_that_only_python_reads_is_blocked() {
    let members = [("a-1/README", ""), ("a-1/setup.py", "")];
    let miscounted = |count: u8| {
        let mut bytes = [b"x".to_vec(), zip(members)].concat();
        let end = bytes.len() - 22;
        (bytes[end + 8], bytes[end + 10]) = (count, count);
        bytes
    };
    let respelt = |spell: fn(u32) -> String| {
        let mut bytes = Vec::new();
        flate2::read::GzDecoder::new(&tar_gz(members)[..]).read_to_end(&mut bytes).unwrap();
        bytes[148..156].fill(b' ');
        let field = spell(bytes[..512].iter().map(|byte| u32::from(*byte)).sum());
        bytes[148..156].copy_from_slice(field.as_bytes());
        bytes
    };
    let hidden_by = |kind, name: &[u8], content: &[u8]| {
        let (mut archive, mut header) = (tar::Builder::new(Vec::new()), tar::Header::new_gnu());
        for (kind, name, content) in [(kind, name, content), (tar::EntryType::Regular, b"a-1/README", b"")] {
            header.as_old_mut().name.fill(0);
            header.as_old_mut().name[..name.len()].copy_from_slice(name);
            header.set_entry_type(kind);
            header.set_size(content.len() as u64);
            header.set_cksum();
            archive.append(&header, content).unwrap();
        }
        archive.into_inner().unwrap()
    };
    let mut packed = Vec::new();
    let prefixed = respelt(|sum| format!("0o{sum:05o}\0"));
    flate2::read::GzEncoder::new(&prefixed[..], flate2::Compression::fast()).read_to_end(&mut packed).unwrap();
    let files = [
        ("none", miscounted(0)),
        ("fewer", miscounted(1)),
        ("more", miscounted(9)),
        ("after-nul", respelt(|sum| format!("{sum:06o}\0x"))),
        ("signed", respelt(|sum| format!("+{sum:06o}\0"))),
        ("packed", packed),
        ("like-gzip", hidden_by(tar::EntryType::Regular, b"\x1f\x8b", b"")),
        ("folder", hidden_by(tar::EntryType::Directory, b"a-1/", &[b' '; 512])),
        ("global", hidden_by(tar::EntryType::XGlobalHeader, b"g", b"17 path=setup.py\n")),
        ("solaris", hidden_by(tar::EntryType::new(b'X'), b"x", b"17 path=setup.py\n")),
        ("absolute", hidden_by(tar::EntryType::Regular, b"/a\\setup.py", b"")),
        ("slashed", hidden_by(tar::EntryType::XHeader, b"x", b"21 path=/a/setup.py/\n")),
        ("inside", hidden_by(tar::EntryType::XHeader, b"x", b"22 path=a\n/b/setup.py\n")),
        ("long", hidden_by(tar::EntryType::GNULongName, b"l", b"setup.py\0junk")),
    ];
    let found = blocked(&locked(&Upstream::start(), &files));
    assert_eq!(found.len(), files.len(), "{found:?}");
    let commented = hidden_by(tar::EntryType::XHeader, b"x", b"20 comment=hi\nthere\n");
    assert!(blocked(&locked(&Upstream::start(), &[("data", commented)])).is_empty());
}

#[test]
fn a_crate_cannot_end_with_a_python_project_in_a_zip() {
    let upstream = Upstream::start();
    let hiding = Crate::new("hiding", "1.0.0").file("tests/data", zip([("pyproject.toml", "")]));
    upstream.add_crate(&hiding.uncompressed());
    upstream.add_crate(&Crate::new("plain", "1.0.0").uncompressed());
    let project = Project::locked(&upstream, "[cargo]\nhiding = \"1\"\nplain = \"1\"");
    let door = project.serve();
    door.get("/cargo/crates/hiding/1.0.0/download").expect(403);
    door.get("/cargo/crates/plain/1.0.0/download").expect(200);
}

fn zstd(bytes: &[u8]) -> Vec<u8> {
    ruzstd::encoding::compress_to_vec(bytes, ruzstd::encoding::CompressionLevel::Fastest)
}

#[test]
fn a_models_files_are_inspected_as_plain_ones_and_packed_data_is_data() {
    let (upstream, sdist) = (Upstream::start(), [("tool-1/setup.py", "")]);
    let model = Model::new("o/m", "2024-01-01T00:00:00Z").file("a.tar.gz", tar_gz(sdist));
    model.file("b.zst", zstd(&tar(sdist))).file("rows.jsonl.zst", zstd(&b"{}\n".repeat(500))).publish(&upstream);
    let project = Project::new(&upstream);
    Model::configure(&project, &upstream);
    project.door(&["allow", "hf:o/m"]).success();
    assert_eq!(Vec::from_iter(blocked(&project).into_keys()), ["a.tar.gz", "b.zst"]);
}

#[test]
fn a_models_wheel_may_not_overwrite_another() {
    let upstream = Upstream::start();
    let [good, other] = ["good", "other"].map(|name| Release::new(name, "1").file("shared/a.py", name).wheel());
    upstream.add_distribution(&good);
    Model::new("o/m", "2024-01-01T00:00:00Z").file("other-1-py3-none-any.whl", other.bytes).publish(&upstream);
    let project = Project::new(&upstream);
    Model::configure(&project, &upstream);
    project.door(&["allow", "hf:o/m", "pypi:good"]).success();
    assert_eq!(Vec::from_iter(blocked(&project).into_values()), [["overwrites"]; 2]);
}

#[test]
fn an_images_blob_is_opened_however_it_is_packed() {
    let upstream = Upstream::start();
    for (name, member) in [("sdist", "tool-1/linked/setup.py"), ("layer", "jdk-17/release")] {
        let blob = zstd(&tar([(member, "")]));
        upstream.add_image(
            &format!("library/{name}"),
            "1",
            &Image::new("linux/amd64").manifest().referrer("a/b", blob),
        );
    }
    let project = Project::new(&upstream);
    project.door(&["allow", "oci:layer:1"]).success().never_says("Blocked");
    project.door(&["allow", "oci:sdist:1"]).success().says("may be an sdist");
    let hidden = zlib(&tar([("package/package.json", "{}")]));
    upstream.add_image("library/hidden", "1", &Image::new("linux/amd64").manifest().referrer("a/b", hidden));
    project.door(&["allow", "oci:hidden:1"]).success().says("Yarn 1 unpacks");
}

#[test]
fn a_zip_behind_packed_data_is_found_in_an_images_blob() {
    let (upstream, blob) = (Upstream::start(), [zstd(&[b'a'; 1000]), crate::support::zip([("setup.py", "")])].concat());
    upstream.add_image("library/a", "1", &Image::new("linux/amd64").manifest().referrer("a/b", blob));
    Project::new(&upstream).door(&["allow", "oci:a:1"]).success().says("Blocked");
}

#[test]
fn a_hubs_data_is_served_unless_it_may_hide_an_sdist() {
    let skipped =
        |bytes: &[u8]| [b"\x50\x2a\x4d\x18\x04\0\0\0skip", &zstd(bytes)[..], b"\x5e\x2a\x4d\x18\0\0\0\0"].concat();
    let numbers = [101_i64, 2023, 0, 0].map(i64::to_le_bytes).concat();
    let model = Model::new("o/m", "2024-01-01T00:00:00Z").file("rows.zst", skipped(b"{}")).file("ids.i64", numbers);
    let model = model
        .file("long.zst", *b"\x28\xb5\x2f\xfd\0\xa0\x09\0\0a")
        .file("tool.zst", skipped(&tar([("a-1/setup.py", "")])));
    let model = model.file("old.zst", *b"\x27\xb5\x2f\xfd\0\0");
    let model = model.file("vast.lzma", hex::decode("5dffffffffffffffffffffffff0030c1fbffffffe0000000").unwrap());
    // An empty stream, after which another could follow.
    let model = model.file("short.lzma", hex::decode("5d00008000ffffffffffffffff0083fffbffffc0000000").unwrap());
    let upstream = Upstream::start();
    model.publish(&upstream);
    let project = Project::new(&upstream);
    Model::configure(&project, &upstream);
    project.door(&["allow", "hf:o/m"]).success();
    assert_eq!(
        Vec::from_iter(blocked(&project).into_keys()),
        ["long.zst", "old.zst", "short.lzma", "tool.zst", "vast.lzma"]
    );
}

#[test]
fn a_configuration_that_an_index_embeds_counts_although_its_platform_is_not_pinned() {
    use base64::prelude::{BASE64_STANDARD, Engine};
    let upstream = Upstream::start();
    for (name, config, waits) in [("plain", "{}", false), ("hooked", r#"{"config":{"OnBuild":["RUN make"]}}"#, true)] {
        let other = Image::new("linux/arm64")
            .manifest()
            .edit(|it| it["config"]["data"] = BASE64_STANDARD.encode(config).into());
        let data = BASE64_STANDARD.encode(&other.bytes);
        let index = Manifest::index([other, Image::new("linux/amd64").manifest()]);
        upstream.add_image(&format!("library/{name}"), "1", &index.edit(|it| it["manifests"][0]["data"] = data.into()));
        let project = Project::locked(&upstream, &format!("[oci]\n{name} = '1'"));
        assert_eq!(
            Vec::from_iter(blocked(&project).into_values().flatten()),
            Vec::from_iter(waits.then_some("onbuild"))
        );
    }
}

#[test]
fn a_zip_that_only_python_finds_waits() {
    let project = zip([("pyproject.toml", "")]);
    // The directory's length and place are in no record that the door reads.
    let unlisted = |mut bytes: Vec<u8>| {
        let end = bytes.len() - 22;
        bytes[end + 8..end + 20].fill(0x7f);
        [b"some data\n", &bytes[..]].concat()
    };
    let files = [
        ("conda", unlisted(zip([("info-a", ""), ("pkg-a", "")]))),
        ("data", unlisted(zip([("rows.csv", "")]))),
        ("far", [b"some data\n", &project[..], &[b'x'; 0x10000]].concat()),
        ("unlisted", unlisted(project)),
    ];
    assert_eq!(Vec::from_iter(blocked(&locked(&Upstream::start(), &files)).into_keys()), ["conda", "far", "unlisted"]);
}

#[test]
fn lzma_whose_first_stream_is_short_waits() {
    // Python reads on into the next stream.
    let start = hex::decode("5d00008000010000000000000000307ffc0000").unwrap();
    let marked = hex::decode("5d0000800000000000000000000083fffbffffc0000000").unwrap();
    let behind = |empty: &[u8]| [empty, b"\xfd7zXZ\0"].concat();
    let files =
        [("far", behind(&[0; 18 * 1000])), ("marked", behind(&marked)), ("short", start), ("zeros", vec![0; 1 << 20])];
    let upstream = Upstream::start();
    assert_eq!(Vec::from_iter(blocked(&locked(&upstream, &files)).into_keys()), ["far", "marked", "short"]);

    let model = Model::new("o/m", "2024-01-01T00:00:00Z");
    files.into_iter().fold(model, |model, (name, bytes)| model.file(name, bytes)).publish(&upstream);
    let project = Project::new(&upstream);
    Model::configure(&project, &upstream);
    project.door(&["allow", "hf:o/m"]).success();
    assert_eq!(Vec::from_iter(blocked(&project).into_keys()), ["far", "marked", "short"]);
}
