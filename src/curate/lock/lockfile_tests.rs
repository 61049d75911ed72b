//! Every format of lockfile, read through the one entry that finds out whose it is.

use std::any::Any;
use std::fs;
use std::path::{Path, PathBuf};

use proptest::prelude::*;

use super::request::empty_inputs;
use crate::archive::samples::{damaged, seeded};
use crate::digest::Digest;
use crate::ecosystems::cargo::lockfile::{CargoInputs, LockedCrate};
use crate::ecosystems::oci::lockfiles::{ImageInputs, NamedImage};
use crate::ecosystems::pypi::inputs::PythonInputs;
use crate::ecosystems::pypi::lockfiles::{Pin, Unpinned};
use crate::error::Result;
use crate::policy::Allowlist;
use crate::resolve::Inputs;
use crate::resolve::lockfile::{self, Skipped, Warning};
use crate::source_file::SourceFile;
use crate::text::clip;

const PYTHON_FIXTURES: [&str; 6] =
    ["requirements.txt", "uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock", "pylock.toml"];
const OTHER_FIXTURES: [&str; 4] = ["cargo-v1.lock", "cargo-v4.lock", "Dockerfile", "compose.yaml"];

/// What any ecosystem made of one file.
#[derive(Debug)]
struct Lockfile {
    pins: Vec<Pin>,
    requirements: Vec<Unpinned>,
    constraints: Vec<Unpinned>,
    crates: Vec<LockedCrate>,
    images: Vec<NamedImage>,
    skipped: Vec<Skipped>,
    warnings: Vec<Warning>,
    files: Vec<(PathBuf, Digest)>,
}

fn read(path: &Path) -> Result<Lockfile> {
    fn typed<T: Inputs>(all: &[Box<dyn Inputs>]) -> &T {
        all.iter().find_map(|inputs| (&**inputs as &dyn Any).downcast_ref()).unwrap()
    }
    let mut all =
        empty_inputs(&Allowlist::parse(&SourceFile { path: "list".into(), text: "platforms = 'all'".into() })?);
    lockfile::read("entry", path, &mut all)?;
    let python = || typed::<PythonInputs>(&all).all().map(|(.., lockfile)| lockfile);
    let reading = all.iter().flat_map(|inputs| inputs.readings()).next().unwrap();
    Ok(Lockfile {
        pins: python().flat_map(|lockfile| lockfile.pins.clone()).collect(),
        requirements: python().flat_map(|lockfile| lockfile.requirements.clone()).collect(),
        constraints: python().flat_map(|lockfile| lockfile.constraints.clone()).collect(),
        crates: typed::<CargoInputs>(&all).crates().map(|(_, locked)| locked.clone()).collect(),
        images: typed::<ImageInputs>(&all).images().map(|(_, image)| image.clone()).collect(),
        skipped: reading.skipped.clone(),
        warnings: reading.warnings.iter().cloned().collect(),
        files: reading.files.clone(),
    })
}

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/lockfiles").join(name)
}

/// Reads the first of some files.
fn read_files(files: &[(&str, &[u8])]) -> Result<Lockfile> {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    read(&folder.path().join(files[0].0))
}

fn read_str(text: &str) -> Result<Lockfile> {
    read_files(&[("input", text.as_bytes())])
}

/// Every entry on a line, with the first digit of each hash.
fn summary(lockfile: &Lockfile) -> String {
    let pins = lockfile.pins.iter().map(|pin| {
        let hashes: String = pin.hashes.iter().map(|hash| format!("{hash:.1}")).collect();
        let marker = pin.marker.try_to_string().map(|marker| format!(" if {marker}")).unwrap_or_default();
        format!("{}=={} #{hashes}{marker}", pin.name, pin.version)
    });
    let crates = lockfile.crates.iter().map(|locked| {
        let hash = locked.sha256.map(|hash| format!("{hash:.1}")).unwrap_or_default();
        format!("{}@{} #{hash}{}", locked.name, locked.version, if locked.direct { " direct" } else { "" })
    });
    let lines = (pins.chain(crates))
        .chain(lockfile.requirements.iter().map(|wanted| wanted.requirement.to_string()))
        .chain(lockfile.constraints.iter().map(|limit| format!("limit {}", limit.requirement)))
        .chain(
            lockfile
                .images
                .iter()
                .map(|image| format!("{}:{}", image.name.replace("docker.io/library/", ""), image.reference)),
        )
        .chain(lockfile.skipped.iter().map(|skipped| format!("{:?}", skipped.why)))
        .chain(lockfile.warnings.iter().map(|_| "Warning".to_owned()));
    lines.collect::<Vec<_>>().join(", ")
}

#[test]
fn every_format_gives_the_same_pins() {
    let of = |name| summary(&read(&fixture(name)).unwrap());
    for name in PYTHON_FIXTURES {
        assert_eq!(of(name), "hello==1.1.0 #ab, winonly==2.0 #c if sys_platform == 'win32', Git, Warning", "{name}");
    }
    for name in ["cargo-v1.lock", "cargo-v4.lock"] {
        assert_eq!(of(name), "adder@1.1.0 #a, calc@1.0.0 #b direct, Local, Git", "{name}");
    }
    assert_eq!(of("Dockerfile"), "r.example/frontend:1, base:1.0, r.example:5000/team/multi:latest, tools:2, Variable");
    assert_eq!(
        of("compose.yaml"),
        "cache:7, db:16, r.example/frontend:1, base:1.10, r.example:5000/team/multi:latest, tools:2, private:open, Variable"
    );
}

#[test]
fn a_file_reads_the_same_under_any_name_however_it_was_saved() {
    let dockerfile = fs::read(fixture("Dockerfile")).unwrap();
    for name in PYTHON_FIXTURES.iter().chain(&OTHER_FIXTURES) {
        let (text, original) = (fs::read_to_string(fixture(name)).unwrap(), read(&fixture(name)).unwrap());
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let utf16 = |bytes: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
        for saved in
            [utf16(u16::to_le_bytes), utf16(u16::to_be_bytes), windows.clone().into(), text.replace('\n', "\r").into()]
        {
            let again = read_files(&[("New Document (2).txt", &saved), ("Dockerfile", &dockerfile)]).unwrap();
            assert_eq!((summary(&again), again.files[0].1), (summary(&original), original.files[0].1), "{name}");
        }
    }
}

#[test]
fn entries_are_read_as_their_tools_read_them() {
    let hash = "a".repeat(64);
    for (text, expected) in [
        ("", ""),
        ("# nothing \\\nsix", "six"),
        ("Six [a] >= 1 , <2\t# why", "six[a]>=1,<2"),
        ("six>=\\\n1.0", "six>=1.0"),
        ("six\u{a0}==\u{a0}1", "six==1"),
        ("arg >= 1\nversion==2\nservices", "arg>=1, version==2, services"),
        ("six ; extra == 'x' or extra == 'y'", "six"),
        ("six===1 --hash sha256:HASH --hash=sha512:00", "six==1 #a"),
        ("--pre\n--no-binary :all:\n--only-binary=six\nsix -C a=b", "six"),
        (
            ".\n./a[b]\n../a.whl\nC:\\a\na @ file:///a\n-e a\n--editable=.[dev]",
            "Warning, Warning, Warning, Warning, Warning, Warning, Warning",
        ),
        ("git+ssh://git@git.example/a\n-e a @ git+https://git.example/a\ngit@git.example:a/b", "Git, Git, Git"),
        ("https://a.example/a.whl#egg=a\na@https://a.example/a.zip ; os_name == 'nt'", "Url, Url"),
        ("a>=1,\x0cb;\n--requirem=input\nc -e .", "a>=1, b, c, Warning"),
        ("six==${HOME}\n-i ${HOME}", "Variable, Variable"),
        (r#"{"_meta": {}, "default": {"a": {"version": "*"}, "b": {"version": ">=1"}, "c": {}}}"#, "a, b>=1, c"),
        ("version = 3", ""),
        ("[[package]]\nname='a'\nversion='1.0.0'\nsource='registry+https://c.example/'\nchecksum='HASH'", "a@1.0.0 #a"),
        ("[[package]]\nname='a'\nversion='1'\n[metadata]\ncontent-hash='0'", "a==1"),
        (
            "[[package]]\nname='A_b'\nversion='1.0'\n[metadata]\ncontent-hash='0'\n[metadata.files]\n\
             a-b=[{file='a_b-1.0.tar.gz',hash='sha256:HASH'},{file='a_b-2.0.tar.gz',hash='sha256:wrong'}]",
            "a-b==1.0 #a",
        ),
        (
            "[metadata]\nlock_version='4.0'\n[metadata.files]\n'a 1'=[{hash='sha256:HASH'}]\n[[package]]\nname='a'\nversion='1'",
            "a==1 #a",
        ),
        ("# escape=`\nFROM `\n  a:1\nCOPY x C:\\\nFROM b@sha256:HASH", "a:1, b:sha256:HASH"),
        ("ARG A=\nFROM a${A:+-x}:${A:-${B:-3}}\nFROM $HOME", "a:3, Variable"),
        (r#"{"services": {"a": {"image": "a:1"}, "b": {"extends": "a"}}}"#, "a:1"),
        ("services:\n  a:\n    build:\n      dockerfile_inline: FROM a\n  b:\n    build: gone", "a:latest, Missing"),
    ] {
        assert_eq!(
            summary(&read_str(&text.replace("HASH", &hash)).unwrap()),
            expected.replace("HASH", &hash),
            "{text}"
        );
    }
}

#[test]
fn included_files_are_relative_to_their_includer_and_read_once() {
    let lockfile = read_files(&[
        ("main.txt", b"-r \"more deps/a.txt\"\n--constraint=limits.txt\n-rmain.txt"),
        ("more deps/a.txt", b"a\n-r b.txt\n-r ../main.txt"),
        ("more deps/b.txt", b"b\n--extra-index-url https://user:hunter2@other.example/simple?key=hunter2"),
        ("limits.txt", b"a<2"),
    ])
    .unwrap();
    assert_eq!((summary(&lockfile).as_str(), lockfile.files.len()), ("a, b, limit a<2", 4));
    assert_eq!(lockfile.requirements[0].indexes[0].as_str(), "https://other.example/simple");

    let lockfile = read_files(&[
        ("top", b"include: [sub/a.yml]\nservices:\n  x:\n    extends: {file: sub/b.yml, service: y}"),
        ("sub/a.yml", b"include: [../top]\nservices: {a: {image: a}}"),
        ("sub/b.yml", b"services: {y: {image: y}, unused: {image: unused}}"),
    ]);
    assert_eq!(summary(&lockfile.unwrap()), "a:latest, y:latest");
}

#[test]
fn crates_io_is_the_default_index_under_both_its_names() {
    let git = cargo_lock::SourceId::default().url().to_string();
    for source in [format!("registry+{git}"), tame_index::CRATES_IO_HTTP_INDEX.to_owned()] {
        let lockfile = read_str(&format!("[[package]]\nname='a'\nversion='1.0.0'\nsource='{source}'")).unwrap();
        assert_eq!(lockfile.crates[0].index, None);
    }
}

#[test]
fn mistakes_name_their_line_and_the_way_out() {
    let bomb: String = (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9))).collect();
    for (text, expected) in [
        ("a\nsix=1.0", "input:2: this is not a requirement. Write it like requests==2.32.3"),
        ("a\n<<<<<<< HEAD", "merge conflict"),
        ("a; os_name == “nt”", "curly quotes"),
        ("hello world", "Give a requirements file, uv.lock"),
        ("a>=1 --hash=sha256:00", "no exact version"),
        ("a==1 --hash=sha256:00", "not a SHA-256 digest"),
        ("a==1 --hash=sha512:00", "Lock it again with sha256"),
        ("a==1\n  --hash=sha256:00", "input:2: this hash belongs to no requirement"),
        ("--frobnicate x", "no such option"),
        ("--no x", "Write its whole name"),
        ("--pre=1", "takes no value"),
        ("-r 'a.txt", "quote is not closed"),
        ("-r gone.txt", "input:1: cannot read"),
        ("-r https://a.example/r.txt", "Save that file"),
        (&format!("a; {}os_name == 'nt'", "(".repeat(50_000)), "past the limits"),
        ("[project]\nname = 'a'", "--project"),
        ("[package]\nname = 'a'", "Give its Cargo.lock"),
        ("[packages]\na = '*'", "Give its Pipfile.lock"),
        ("version = 5", "up to version 4"),
        ("version = 2\nrequires-python = '>=3'", "uv.lock of version 1"),
        ("lock-version = '2.0'", "version 1 only"),
        ("{\"_meta\": {},\n", "input:2: this is not a valid Pipfile.lock"),
        ("{\"content-hash\": 3}", "no lockfile that door reads"),
        ("ARG A\nFROM Upper", "input:2: this is not an image's name"),
        ("services:\n  a: [", "Correct the YAML"),
        ("services:\n  a:\n    image:\u{a0}a:1", "input:3: this line has a no-break space"),
        (&format!("services: {{}}\na0: &a0 x\n{bomb}"), "expands to over 64 MiB"),
    ] {
        let error = read_str(text).unwrap_err();
        assert!(error.to_string().contains(expected) && error.exit_code() == 2, "{}: {error}", clip(text, 60));
    }
}

#[test]
fn credentials_are_never_repeated() {
    for url in
        ["user:hunter2@a.example/a", "hunter2@a.example/a@v1", "u:hunter2/x@a.example/a", "a.example/a?token=hunter2"]
    {
        for text in [
            "a @ https://URL",
            "-e git+https://URL",
            "-i https://URL\na",
            "-f https://URL",
            "-f ftp://URL",
            "-e ./a @ https://URL",
            "-r https://URL",
            "--proxy=https://URL",
            "PASSWORD=https://URL",
            "FROM https://URL",
            "services: {a: {build: 'https://URL'}}",
            "version=1\n[[package]]\nname='a'\nsource={git='https://URL'}",
            "version=1\n[[package]]\nname='a'\nversion='1'\nsource={registry='https://URL'}",
            "version=1\nrequires-python='3'\n[[package]]\nname='a'\nsource='https://URL'",
            "[[package]]\nname='a'\nversion='1.0.0'\nsource='sparse+https://URL'",
        ] {
            let outcome = format!("{:?}", read_str(&text.replace("URL", url)));
            assert!(!outcome.contains("hunter2"), "{text}: {outcome}");
        }
    }
}

fn damaged_fixture() -> impl Strategy<Value = String> {
    let names = prop::sample::select([&PYTHON_FIXTURES[..], &OTHER_FIXTURES].concat());
    let bytes = names.prop_flat_map(|name| damaged(fs::read(fixture(name)).unwrap()));
    bytes.prop_map(|bytes| bytes.into_iter().map(|byte| if byte == 0 { '\n' } else { byte.into() }).collect())
}

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn a_damaged_file_is_read_or_refused_as_bad_input(text in damaged_fixture()) {
        match read_str(&text) {
            Ok(lockfile) => prop_assert!(lockfile.pins.iter().all(|pin| !pin.hashes.is_empty())),
            Err(error) => prop_assert_eq!(error.exit_code(), 2),
        }
    }
}
