use proptest::prelude::*;

use super::*;
use crate::archive::samples::{damaged, file, gzip, seeded, tar_member};
use crate::ecosystems::pypi::findings::REPLACES_TOOL;
use crate::model::FindingKind;

const AMBIGUOUS: FindingKind = FindingKind::AMBIGUOUS;

fn tar(manifest: &str, files: &[(&str, &str)]) -> Vec<u8> {
    let member = |(name, content): &(&str, &str)| tar_member(b'0', &format!("a-1.0.0/{name}"), content.as_bytes());
    [("Cargo.toml", manifest)].iter().chain(files).flat_map(member).collect()
}

fn kinds(bytes: &[u8]) -> Vec<FindingKind> {
    findings(&file(bytes), "a", "1.0.0").iter().map(|finding| finding.kind).collect()
}

#[test]
fn every_spelling_of_build_time_code_is_found_and_nothing_else() {
    for (manifest, other_file, expected) in [
        ("[package]", "build.rs", Some(BUILD_SCRIPT)),
        ("[package]", "Build.RS", Some(BUILD_SCRIPT)),
        ("[package]", "./build.rs", Some(BUILD_SCRIPT)),
        ("[project]", "build.rs", Some(BUILD_SCRIPT)),
        ("\u{feff}[package]\r\nbuild = true", "x", Some(BUILD_SCRIPT)),
        ("[package]\nbuild = 'tools/main.rs'", "tools/main.rs", Some(BUILD_SCRIPT)),
        ("package = { build = ['x.rs'] }", "x.rs", Some(BUILD_SCRIPT)),
        ("[package]\nbuild = false\nmetabuild = 'b'", "x", Some(BUILD_SCRIPT)),
        ("[package]\nbuild = false\n[project]\nbuild = 'x.rs'", "x.rs", Some(BUILD_SCRIPT)),
        ("[lib]\nproc-macro = true", "x", Some(PROC_MACRO)),
        ("lib.proc_macro = true", "x", Some(PROC_MACRO)),
        ("[lib]\nproc-macro = false\ncrate-type = ['lib', 'proc-macro']", "x", Some(PROC_MACRO)),
        ("[lib]\ncrate_type = ['procmacro']", "x", Some(PROC_MACRO)),
        ("[[lib]]\nplugin = true", "x", Some(PROC_MACRO)),
        ("[package]\nbuild = false", "build.rs", None),
        ("[package]", "src/build.rs", None),
        ("[package]\n# build = 'x.rs'\ndescription = 'proc-macro = true'", "x.rs", None),
        ("[package.metadata]\nbuild = 'x.rs'", "x.rs", None),
        ("[lib]\nproc-macro = false\ncrate-type = ['cdylib']\n[features]\nproc-macro = []", "x", None),
        ("[[bin]]\nname = 'cc'", "x.rs", Some(REPLACES_TOOL)),
        ("[package]", "src/bin/rustc.rs", Some(REPLACES_TOOL)),
        ("[package]", "src/bin/make/main.rs", Some(REPLACES_TOOL)),
        ("[package]\nname = 'git'", "src/main.rs", Some(REPLACES_TOOL)),
        ("[package]\nname = 'cc'", "src/bin/gcc-shim.rs", None),
        ("[package]\nname = 'cc'\nautobins = false", "src/main.rs", None),
        ("[lints.rust]\nunexpected_cfgs = { level = 'warn', check-cfg = ['@args'] }", "args", Some(AMBIGUOUS)),
        ("[lib]\nname = '@args'", "args", Some(AMBIGUOUS)),
        ("[package]", "src/bin/@args.rs", Some(REPLACES_TOOL)),
        ("[package]\nauthors = ['@someone']", "x", None),
        ("[dependencies]\nb = { git = 'file:///a/data' }", "x", Some(AMBIGUOUS)),
        ("[target.x.build-dependencies]\nb = { registry-index = 'file:///a' }", "x", Some(AMBIGUOUS)),
        (
            "[dependencies]\ngit = '1'\nb = { git = 'https://forge.example/b' }\n[features]\ngit = ['dep:git']",
            "x",
            None,
        ),
        ("[patch.crates-io]\nb = { path = 'b' }", "x", Some(AMBIGUOUS)),
        ("target.a = [{}, { std = '1' }, {}, {}, {}]", "x", Some(AMBIGUOUS)),
        ("[lints]\nworkspace = true", "x", Some(AMBIGUOUS)),
        ("[target.a.dependencies]\nb.workspace = true", "x", Some(AMBIGUOUS)),
        ("[package.metadata.checks]\nworkspace = true", "x", None),
        ("cargo-features = ['profile-rustflags']", "x", Some(AMBIGUOUS)),
        ("cargo-features = ['edition2024']", "x", None),
        ("lib = ['a', ['proc-macro']]", "x", Some(AMBIGUOUS)),
        ("[[bin]]\nname = 'a'\npath = './@args'", "x", Some(AMBIGUOUS)),
        ("[package]", "examples/@args.rs", Some(REPLACES_TOOL)),
        ("[package]", "examples/env.rs", None),
        ("[package", "x", Some(AMBIGUOUS)),
    ] {
        let archive = tar(manifest, &[(other_file, ""), ("Cargo.toml.orig", "[lib]\nproc-macro = true")]);
        assert_eq!(kinds(&gzip(&archive)), Vec::from_iter(expected), "{manifest} with {other_file}");
    }
}

#[test]
fn archives_that_two_parsers_could_read_differently_are_doubted() {
    let plain = || tar("[package]", &[]);
    let with = |members: &[Vec<u8>]| gzip(&[plain(), members.concat()].concat());
    let script = || tar_member(b'0', "a-1.0.0/build.rs", b"");
    let other = || tar_member(b'0', "a-1.0.0/x", b"");
    let zeros = gzip(&vec![0; 1 << 20]);
    for (what, bytes) in [
        ("a duplicate", with(&[plain()])),
        ("a collision of case", with(&[tar_member(b'0', "a-1.0.0/CARGO.toml", b"")])),
        ("a symbolic link", with(&[tar_member(b'2', "a-1.0.0/build.rs", b"")])),
        ("a hard link", with(&[tar_member(b'1', "a-1.0.0/build.rs", b"")])),
        ("an unknown type", with(&[tar_member(b'Z', "a-1.0.0/build.rs", b"")])),
        ("a folder with content", with(&[tar_member(b'5', "a-1.0.0/d", &script())])),
        ("a pax size", with(&[tar_member(b'x', "pax", b"12 size=512\n"), other(), script()])),
        ("a global pax path", with(&[tar_member(b'g', "pax", b"10 path=x\n"), other()])),
        ("a sparse member", with(&[tar_member(b'x', "pax", b"22 GNU.sparse.major=1\n"), other()])),
        ("a huge header", with(&[tar_member(b'L', "long", &vec![b'a'; 2 << 20]), other()])),
        ("another crate's folder", with(&[tar_member(b'0', "b-1.0.0/build.rs", b"")])),
        ("a way back in", with(&[tar_member(b'0', "a-1.0.0/../a-1.0.0/x", b"")])),
        ("a member after the end", with(&[vec![0; 1024], script()])),
        ("a second gzip stream", [gzip(&plain()), zeros].concat()),
        ("no manifest", gzip(&other())),
        ("no gzip", plain()),
        ("half a file", gzip(&plain())[..30].to_vec()),
    ] {
        assert!(kinds(&bytes).contains(&AMBIGUOUS), "{what}");
    }
    let long_name = tar_member(b'x', "pax", b"18 path=a-1.0.0/y\n");
    assert_eq!(kinds(&with(&[tar_member(b'5', "a-1.0.0/d/", b""), long_name, other(), vec![0; 10240]])), []);
}

#[test]
fn a_bomb_meets_the_stated_limit() {
    use std::io::Write;
    let mut header = ::tar::Header::new_ustar();
    header.set_path("a-1.0.0/zeros").unwrap();
    header.set_size(513 << 20);
    header.set_cksum();
    let mut bomb = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    bomb.write_all(header.as_bytes()).unwrap();
    let megabyte = vec![0; 1 << 20];
    (0..513).for_each(|_| bomb.write_all(&megabyte).unwrap());
    let found = findings(&file(&bomb.finish().unwrap()), "a", "1.0.0");
    assert!(found[0].to_string().contains("over 512 MiB"), "{found:?}");
}

#[test]
fn build_code_follows_modules_and_says_when_it_cannot() {
    let manifest = "[package]\n[target.'cfg(unix)'.build-dependencies]\nc = { package = 'cc' }";
    let files = [
        ("build.rs", "mod probe;"),
        ("probe/mod.rs", "include!(\"../table.rs\");"),
        ("table.rs", ""),
        ("src/lib.rs", ""),
    ];
    let code = build_code(&file(&gzip(&tar(manifest, &files)))).unwrap();
    assert_eq!(Vec::from_iter(code.files.keys()), ["build.rs", "probe/mod.rs", "table.rs"]);
    assert_eq!((Vec::from_iter(code.build_dependencies), code.complete), (vec!["c = cc".to_owned()], true));
    assert!(!build_code(&file(&gzip(&tar(manifest, &files[..2])))).unwrap().complete);
}

#[test]
fn a_name_after_the_shells_own_continuation_is_followed() {
    let files = [("build.rs", "fn main() { run(\"sh \\\\\n  run.sh\") }"), ("run.sh", "")];
    assert!(build_code(&file(&gzip(&tar("[package]", &files)))).unwrap().files.contains_key("run.sh"));
}

#[test]
fn a_macro_that_may_be_a_build_dependencys_cannot_be_followed() {
    let is_complete =
        |manifest, script| build_code(&file(&gzip(&tar(manifest, &[("build.rs", script)])))).unwrap().complete;
    let manifest = "[package]\n[build-dependencies]\nh = '1'";
    for script in [
        "h::declare!(a);",
        "h::println!(a);",
        "use h::{a, vec}; vec![a];",
        "#[macro_use] extern crate h;",
        "#[h::declare(a)] fn main() {}",
        "use h::*; #[cfg_attr(unix, declare)] fn main() {}",
        "#[derive(Debug, h::Clone)] struct A;",
        "use h::Debug; #[derive(Debug)] struct A;",
        "use h::std; use std::todo; todo!{}",
        "macro_rules! todo { ($line:path) => { $line!{} } } todo!{h::declare}",
        "use h::default; #[default] struct A;",
        "use h::{a, b::*};",
        "use h as core; use core::dbg; dbg!(a);",
        "mod std { pub use h::*; } use std::dbg; dbg!(a);",
    ] {
        assert!(!is_complete(manifest, script) && is_complete("[package]", script), "{script}");
    }
    assert!(!is_complete("[package]\n[build-dependencies.std]\npackage = 'h'", "fn main() {}"));
    assert!(!is_complete("[package]\n[build-dependencies.h]\ngit = 'https://a.example/h'", "fn main() {}"));
    let poser = findings(&file(&gzip(&tar("[package]\n[lib]\nname = 'std'", &[]))), "a", "1.0.0");
    assert!(poser.iter().any(|it| it.detail.as_ref().is_some_and(|why| why.contains("standard one"))), "{poser:?}");
    assert!(is_complete(manifest, "#![allow(a)] /** b */ #[cfg_attr(unix, derive(Debug, Eq,))] struct A;"));
    assert!(is_complete(manifest, "use std::env; use h::Build; fn main() { if !(a) { println!(\"{}\", b != (c)) } }"));
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn damage_never_hides_a_build_script(archive in damaged(tar("[package]", &[("build.rs", "fn main() {}")]))) {
        prop_assert!(!kinds(&gzip(&archive)).is_empty());
    }

    #[test]
    fn no_source_makes_the_module_scanner_panic(source in "(mod|include|path|[ !=(\"#;/é\\]a-c]){0,30}") {
        prop_assert!(modules::named_by("build.rs", source.as_bytes()).targets.len() <= 30);
    }
}
