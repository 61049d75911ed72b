use proptest::prelude::*;

use super::*;
use crate::archive::samples::{ZipMember, damaged, fields, file, gzip, seeded, tar_member, zip};
use crate::ecosystems::pypi::findings::{PLUGIN, PTH, SDIST, STARTUP};
use crate::model::FindingKind;

const AMBIGUOUS: FindingKind = FindingKind::AMBIGUOUS;

const ENTRY_POINTS: &str = "a-1.dist-info/entry_points.txt";

fn wheel_of(project: &str, members: impl IntoIterator<Item = ZipMember>) -> Vec<u8> {
    let metadata = ZipMember::new(&format!("{project}-1.dist-info/METADATA"), "Name: a\n");
    zip(&[metadata].into_iter().chain(members).collect::<Vec<_>>())
}

fn kinds(project: &str, bytes: &[u8]) -> Vec<FindingKind> {
    let findings = distribution(&file(bytes), project, "a-1-py3-none-any.whl").findings;
    findings.iter().map(|finding| finding.kind).collect()
}

fn blocking(files: &[(&str, &str)]) -> Vec<FindingKind> {
    let wheel = wheel_of("a", files.iter().map(|(name, content)| ZipMember::new(name, content)));
    kinds("a", &wheel).into_iter().filter(|kind| kind.blocks()).collect()
}

#[test]
fn a_pth_file_is_found_only_where_a_line_executes() {
    let breaks = ["\n", "\r", "\r\n", "\x0b", "\x0c", "\x1c", "\u{85}", "\u{2028}", "\u{2029}"];
    let hidden = breaks.map(|line_break| format!("# note{line_break}import a"));
    for content in ["import a", "import\ta", "\u{feff}import a", "src\nimport a\n", " import a", "\x1fimport a"]
        .into_iter()
        .chain(hidden.iter().map(|s| &**s))
    {
        assert_eq!(blocking(&[("a.pth", content)]), [PTH], "{content:?}");
    }
    for content in ["", "src", "/opt/a\n../b", "# import a", " # import a", "imports", "important/stuff", "IMPORT a"] {
        assert_eq!(blocking(&[("a.pth", content)]), [], "{content:?}");
    }
    assert_eq!(kinds("a", &wheel_of("a", [ZipMember::new("a.pth", b"#\x85import a")])), [PTH]);
}

#[test]
fn a_namespace_may_not_extend_what_pip_has_loaded() {
    let declaring = |names| blocking(&[("a-1.dist-info/namespace_packages.txt", names)]);
    for names in ["encodings", "zope\r\n xml.dom\n", "pip._vendor", "zope\x0c__main__"] {
        assert_eq!(declaring(names), [REPLACES_TOOL], "{names:?}");
    }
    assert_eq!(declaring("google\ngoogle.logging\nbackports\n\n"), []);
}

#[test]
fn every_way_into_site_packages_counts() {
    for folder in [
        "",
        "./",
        "a-1.data/purelib/",
        "other.data/platlib/",
        "a-1.data/data/lib/python3.12/site-packages/",
        "a-1.data/data/lib64/python3.13t/site-packages/",
        "a-1.data/data/lib/pypy3.10/site-packages/",
        "a-1.data/data/local/lib/python3.11/dist-packages/",
        "a-1.data/data/Lib/site-packages/",
        "a-1.data//purelib/./",
    ] {
        for (name, content, kind) in [
            ("x.pth", "import a", PTH),
            (".X.PTH", "import a", PTH),
            ("x.start", "a.b:run", STARTUP),
            ("sitecustomize.py", "", STARTUP),
            ("usercustomize.pyc", "", STARTUP),
            ("SiteCustomize/__init__.py", "", STARTUP),
            ("sitecustomize.cpython-312-x86_64-linux-gnu.so", "", STARTUP),
            ("__pycache__/sitecustomize.cpython-312.pyc", "", STARTUP),
            ("pip/_internal/main.py", "", REPLACES_TOOL),
            ("_distutils_hack/__init__.py", "", REPLACES_TOOL),
            ("_virtualenv.py", "", REPLACES_TOOL),
        ] {
            assert_eq!(blocking(&[(&format!("{folder}{name}"), content)]), [kind], "{folder}{name}");
        }
    }
}

#[test]
fn look_alikes_raise_no_alarm() {
    for (name, content) in [
        ("a/weights.pth", "import a"),
        ("a/_vendor/sitecustomize.py", ""),
        ("a/_vendor/pip/__init__.py", ""),
        ("sitecustomize.txt", ""),
        ("sitecustomize_helper.py", ""),
        ("pipx/__init__.py", ""),
        ("x.start", "# a.b:run\n"),
        ("a-1.data/data/share/a/x.pth", "import a"),
        ("a-1.data/data/share/jupyter/kernels/python3/kernel.json", ""),
        ("a-1.data/headers/python.h", ""),
        ("a/_vendor/b-1.dist-info/entry_points.txt", "[console_scripts]\npip = b:main"),
        (ENTRY_POINTS, "[virtualenv.seed]\npip = a:Seeder\n[console_scripts]\n# python = a:main"),
    ] {
        assert_eq!(blocking(&[(name, content)]), [], "{name}");
    }
}

#[test]
fn a_path_line_can_bring_start_up_code_into_reach() {
    let hook = ("a/boot/sitecustomize.py", "");
    for line in ["a/boot", "./a/x/../boot/", "a\\boot ", "../site-packages/a/boot", "/anywhere"] {
        assert_eq!(blocking(&[("a.pth", line), hook]), [STARTUP], "{line}");
    }
    assert_eq!(blocking(&[("a.pth", "a"), hook]), []);
    assert_eq!(blocking(&[("a.pth", "a/more.dat/lib"), ("a/more.dat", "PK")]), [AMBIGUOUS]);
}

#[test]
fn no_spelling_of_a_path_line_hides_start_up_code() {
    for (line, hook) in [
        ("boot\x1f", "boot/sitecustomize.py"),
        ("x\x0c#/../boot", "boot/sitecustomize.py"),
        ("\u{feff}#/../boot", "boot/sitecustomize.py"),
        ("a\u{2028}b", "a\u{2028}b/sitecustomize.py"),
        ("a\\x/../boot", "boot/sitecustomize.py"),
        ("boot/...", "boot/.../sitecustomize.py"),
        ("a-1.DATA/headers", "a-1.DATA/headers/sitecustomize.py"),
        ("other.data/purelib/boot", "other.data/purelib/boot/sitecustomize.py"),
        ("boot", "boot/apport_python_hook.py"),
    ] {
        assert_eq!(blocking(&[("a.pth", line), (hook, "")]), [STARTUP], "{line:?}");
    }
    for (line, archive) in
        [("../site-packages/a/more.dat", "a/more.dat"), ("a/é b", "a/é b"), ("b.data/data/c", "b.data/data/c")]
    {
        assert_eq!(blocking(&[("a.pth", line), (archive, "PK")]), [AMBIGUOUS], "{line:?}");
    }
    assert_eq!(blocking(&[("a.pth", "# é\n../../share/a"), ("a/__init__.py", ""), ("a/more.dat", "")]), []);
}

#[test]
fn commands_are_matched_by_their_exact_names() {
    let tools = [
        "python",
        "python3",
        "Python3.12",
        "python3.13t",
        "pythonw.exe",
        "pypy3",
        "pip",
        "PIP3.12",
        "uv",
        "activate",
        "activate.fish",
        "Activate.ps1",
    ];
    let others = [
        "pipx",
        "pip-compile",
        "pipenv",
        "uvicorn",
        "ipython3",
        "python-lint",
        "pythonz",
        "activate-global-completion",
    ];
    for name in tools.iter().chain(&others) {
        let expected = Vec::from_iter(tools.contains(name).then_some(REPLACES_TOOL));
        for folder in ["scripts", "data/bin", "data/Scripts"] {
            assert_eq!(blocking(&[(&format!("a-1.data/{folder}/{name}"), "")]), expected, "{folder}/{name}");
        }
        for heading in ["[console_scripts]", "[gui_scripts]", " [ Console_Scripts ] ", "[console_scripts]\n  [other]"] {
            assert_eq!(
                blocking(&[(ENTRY_POINTS, &format!("{heading}\r\n {name} = a:main"))]),
                expected,
                "{heading} {name}"
            );
        }
    }
    for name in ["../x", "/usr/bin/x", "..\\x"] {
        assert_eq!(
            blocking(&[(ENTRY_POINTS, &format!("[console_scripts]\n{name} = a:main"))]),
            [REPLACES_TOOL],
            "{name}"
        );
    }
    for path in ["pyvenv.cfg", "pip.conf", "python.exe", "bin/python._pth", "lib/python3.12/os.py", "lib/python312.zip"]
    {
        assert_eq!(blocking(&[(&format!("a-1.data/data/{path}"), "")]), [REPLACES_TOOL], "{path}");
    }
}

#[test]
fn a_tool_may_ship_itself_and_no_other() {
    let pip = |project: &str| {
        let commands =
            ZipMember::new(&format!("{project}-1.dist-info/entry_points.txt"), "[console_scripts]\npip3 = pip:main");
        kinds(project, &wheel_of(project, [ZipMember::new("pip/__init__.py", ""), commands]))
    };
    assert_eq!(pip("pip"), []);
    assert_eq!(pip("uv"), [REPLACES_TOOL, REPLACES_TOOL]);
    assert_eq!(kinds("pip", &wheel_of("pip", [ZipMember::new("pip-1.data/scripts/python", "")])), [REPLACES_TOOL]);
}

#[test]
fn plugins_and_data_files_are_one_finding_each() {
    let data = (0..50).map(|n| ZipMember::new(&format!("a-1.data/data/share/{n}"), ""));
    let plugins = ZipMember::new(ENTRY_POINTS, "[pytest11]\na = a\nb = b\n[flake8.extension]\nA = a");
    assert_eq!(kinds("a", &wheel_of("a", data.chain([plugins]))), [PLUGIN, DATA_FILE]);
}

#[test]
fn archives_that_two_parsers_could_read_differently_are_doubted() {
    let plain = || ZipMember::new("a.py", "x = 1");
    let with = |member: ZipMember| wheel_of("a", [member]);
    let hook = || ZipMember::new("a.pth", "import a");
    let hidden = zip(&[ZipMember { is_unlisted: true, ..hook() }]);
    let patched = |from_end: usize, bytes: &[u8]| {
        let mut wheel = with(plain());
        let at = wheel.len() - from_end;
        wheel.splice(at..wheel.len().min(at + bytes.len()), bytes.iter().copied());
        wheel
    };
    let unicode_path = |name: &[u8]| {
        let mut crc = flate2::Crc::new();
        crc.update(b"a.py");
        [&fields(&[(0x7075, 2), (5 + name.len(), 2), (1, 1), (crc.sum() as usize, 4)])[..], name].concat()
    };
    for (what, wheel) in [
        ("an unlisted member", with(ZipMember { is_unlisted: true, ..hook() })),
        ("a member in slack", with(ZipMember { slack: hidden, ..plain() })),
        ("two names", with(ZipMember { local_name: Some("a.pth".into()), ..plain() })),
        ("a second name in an extra", with(ZipMember { extra: unicode_path(b"b.py"), ..plain() })),
        ("a repeated extra", with(ZipMember { extra: unicode_path(b"a.py").repeat(2), ..plain() })),
        ("a member's comment", with(ZipMember { comment: "x".into(), ..plain() })),
        ("a duplicate", wheel_of("a", [plain(), plain()])),
        ("a duplicate by another spelling", wheel_of("a", [plain(), ZipMember::new("./a.py", "")])),
        ("a control character", with(ZipMember::new("a.txt\0", ""))),
        ("a name that is not UTF-8", with(ZipMember { name: vec![0xff], ..plain() })),
        ("a name that leaves", with(ZipMember::new("../a.py", ""))),
        ("prepended data", [b"#!/bin/sh\n".to_vec(), with(plain())].concat()),
        ("trailing data", [with(plain()), b"x".to_vec()].concat()),
        ("two archives", [with(hook()), with(plain())].concat()),
        ("a wrong count", patched(14, &[1, 0, 1, 0])),
        ("a wrong directory size", patched(10, &[1])),
        ("a comment like an archive", patched(2, b"\x04\0PK\x03\x04")),
        ("a second .dist-info", with(ZipMember::new("pip-1.dist-info/RECORD", ""))),
        ("no metadata", zip(&[plain()])),
        ("an odd line break", with(ZipMember::new(ENTRY_POINTS, "[console_scripts]\n#\x0c[a]"))),
        ("a bomb", with(ZipMember::new("zeros", vec![0; 65 << 20]))),
        ("a huge .pth file", with(ZipMember::new("a.pth", vec![b'#'; 17 << 20]))),
        ("no archive", b"hello".to_vec()),
        ("nothing", Vec::new()),
    ] {
        assert!(kinds("a", &wheel).contains(&AMBIGUOUS), "{what}");
    }
    for (what, wheel) in [
        ("a data descriptor", with(ZipMember { has_descriptor: true, ..plain() })),
        ("the same name in an extra", with(ZipMember { extra: unicode_path(b"a.py"), ..plain() })),
        ("a folder", with(ZipMember::new("a/", ""))),
        ("names that differ in case", wheel_of("a", [plain(), ZipMember::new("A.py", "")])),
        ("a plain comment", patched(2, b"\x02\0hi")),
    ] {
        assert_eq!(kinds("a", &wheel), [], "{what}");
    }
}

#[test]
fn zip64_is_accepted_without_extensible_data() {
    let wheel = wheel_of("a", []);
    let (body, end) = wheel.split_at(wheel.len() - 22);
    let offset = usize::from(end[16]);
    let zip64 = |more: &[u8]| {
        let record = fields(&[
            (44 + more.len(), 8),
            (45, 2),
            (45, 2),
            (0, 8),
            (1, 8),
            (1, 8),
            (body.len() - offset, 8),
            (offset, 8),
        ]);
        let locator = fields(&[(0, 4), (body.len(), 8), (1, 4)]);
        [body, b"PK\x06\x06", &record, more, b"PK\x06\x07", &locator, &end[..8], &[0xff; 12], &[0, 0]].concat()
    };
    assert_eq!(kinds("a", &zip64(b"")), []);
    assert_eq!(kinds("a", &zip64(b"\x01\0\0\0\0\0")), [AMBIGUOUS]);
}

#[test]
fn a_zip_that_is_also_a_tar_is_doubted() {
    // The padding of an extra field covers the place of a tar header's size and checksum.
    let extra = [fields(&[(0xcafe, 2), (600, 2)]), vec![0; 600]].concat();
    let mut wheel = zip(&[ZipMember { extra, ..ZipMember::new("a-1.dist-info/METADATA", "Name: a\n") }]);
    assert_eq!(kinds("a", &wheel), []);
    let mut header = tar::Header::new_old();
    header.as_mut_bytes().copy_from_slice(&wheel[..512]);
    header.set_size(0);
    header.set_cksum();
    wheel[..512].copy_from_slice(header.as_bytes());
    assert_eq!(kinds("a", &wheel), [AMBIGUOUS]);
}

#[test]
fn whatever_is_not_a_wheel_is_an_sdist() {
    for filename in ["a-1.tar.gz", "a-1.zip", "a-1.tar.bz2", "a-1.WHL", "a-1.egg"] {
        assert_eq!(distribution(&file(&wheel_of("a", [])), "a", filename).findings[0].kind, SDIST, "{filename}");
    }
}

#[test]
fn an_sdist_gives_its_top_files_and_its_own_backend() {
    let pyproject = "[build-system]\nbuild-backend = 'backend:api'\nbackend-path = ['tools']";
    let members = [
        ("a-1/docs/PKG-INFO", "no"),
        ("a-1/PKG-INFO", "yes"),
        ("a-1/pyproject.toml", pyproject),
        ("a-1/tools/backend.py", ""),
        ("a-1/a/setup.py", ""),
    ];
    let tar_gz = gzip(&members.map(|(name, content)| tar_member(b'0', name, content.as_bytes())).concat());
    for (filename, bytes) in
        [("a-1.tar.gz", tar_gz), ("a-1.zip", zip(&members.map(|(name, content)| ZipMember::new(name, content))))]
    {
        let files = static_files(&file(&bytes), filename).unwrap();
        assert_eq!((&files["PKG-INFO"][..], &files["pyproject.toml"][..]), (&b"yes"[..], pyproject.as_bytes()));
        assert_eq!(
            Vec::from_iter(sdist_code(&file(&bytes), filename).unwrap().files.into_keys()),
            ["pyproject.toml", "tools/backend.py"]
        );
    }
}

#[test]
fn a_backend_is_shown_however_its_place_is_given() {
    for (keys, expected) in [
        ("backend-path = ['.']", "setuptools/__init__.py"),
        ("build-backend = 'be'\nbackend-path = '.'", "be.py"),
        ("build-backend = 'be'\nbackend-path = ['lib.zip/inner']", "lib.zip"),
        ("build-backend = 'be'\nbackend-path = ['.']", "be/__init__.pyc"),
        ("build-backend = 'be'\nbackend-path = ['../src']", "be.py"),
    ] {
        let pyproject = format!("[build-system]\n{keys}");
        let members =
            [ZipMember::new("a-1/pyproject.toml", &*pyproject), ZipMember::new(&format!("a-1/{expected}"), "")];
        assert!(sdist_code(&file(&zip(&members)), "a-1.zip").unwrap().files.contains_key(expected), "{keys}");
    }
}

#[test]
fn an_sdist_with_no_top_folder_shows_the_backend_that_runs() {
    let pyproject = "[build-system]\nbuild-backend = 'be'\nbackend-path = ['.']";
    let members = [("pyproject.toml", pyproject), ("be/__init__.py", "real"), ("x/be/__init__.py", "decoy")];
    let bytes = zip(&members.map(|(name, content)| ZipMember::new(name, content)));
    assert_eq!(sdist_code(&file(&bytes), "a-1.zip").unwrap().files["be/__init__.py"], b"real");
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn damage_never_hides_a_hook(wheel in damaged(wheel_of("a", [ZipMember::new("a.pth", "import a")]))) {
        prop_assert!(kinds("a", &wheel).iter().any(|kind| kind.blocks()));
    }
}
