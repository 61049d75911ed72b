//! What locks without a warning must install: on every patch release, from sdists too, and with pip.

use super::*;

/// An sdist whose `PKG-INFO` names no dependency and promises nothing.
fn legacy(name: &str, version: &str) -> Release {
    let pkg_info = format!("Metadata-Version: 1.1\nName: {name}\nVersion: {version}\n");
    Release::new(name, version).file("PKG-INFO", pkg_info).file("setup.py", "setup()")
}

fn with_names(names: &[&str]) -> Upstream {
    with_files(&Vec::from_iter(names.iter().map(|name| wheel(name, "1", &[]))))
}

/// What a list pins, and what locking it printed.
#[track_caller]
fn lock(upstream: &Upstream, allowlist: &str) -> (String, crate::support::Output) {
    let project = unlocked(upstream, allowlist);
    let output = project.door(&["lock"]).success();
    (pins(&project), output)
}

/// `aio` 2 cannot go with `boto` 2, and nothing is known of `aio` 1.
fn clients() -> Upstream {
    with_files(&[
        wheel("boto", "1", &["core==1"]),
        wheel("boto", "2", &["core==2"]),
        wheel("core", "1", &[]),
        wheel("core", "2", &[]),
        wheel("aio", "2", &["core==1"]),
        legacy("aio", "1").sdist(),
    ])
}

#[test]
fn unknown_dependencies_are_no_way_out_of_a_conflict() {
    let upstream = clients();
    let (pinned, output) = lock(&upstream, "[pypi]\nboto = '*'\naio = '*'");
    assert_eq!(pinned, "aio 2, boto 1, core 1");
    output.never_says("warning");
    let stuck = unlocked(&upstream, "[pypi]\nboto = '==2'\naio = '*'");
    stuck.door(&["lock"]).exits(1).says("aio = { version = \"==1\", requires = [");
    stuck.door(&["lock", "--dry-run"]).exits(1).says("a dry run downloads none");
}

#[test]
fn a_release_with_unknown_dependencies_is_pinned_where_it_is_asked_for() {
    let upstream = clients();
    upstream.add_distribution(&wheel("parent", "1", &["aio<2"]));
    for (rules, expected) in [("aio = '<2'", "aio 1"), ("aio = '*'\nparent = '*'", "aio 1, parent 1")] {
        let (pinned, output) = lock(&upstream, &format!("[pypi]\n{rules}"));
        assert_eq!(pinned, expected);
        output.says("aio = { version = \"==1\", requires = [");
    }
    let (pinned, output) = lock(&upstream, "[pypi]\nboto = '==2'\naio = { version = '==1', requires = ['core'] }");
    assert_eq!(pinned, "aio 1, boto 2, core 2");
    output.never_says("warning");
}

/// The shape of boto3 with s3fs, whose release of 2020 goes with any boto3 since it states no bounds.
#[test]
fn no_release_goes_back_years_where_another_could_go_back_less() {
    for (older_boto, expected) in [("2023-12-01", "boto 1, core 1, fs 2"), ("2015-01-01", "boto 2, core 2, fs 1")] {
        let upstream = clients();
        upstream.add_distribution(&wheel("boto", "1", &["core==1"]).uploaded(&format!("{older_boto}T00:00:00Z")));
        upstream.add_distribution(&wheel("fs", "1", &["core"]).uploaded("2020-01-01T00:00:00Z"));
        upstream.add_distribution(&wheel("fs", "2", &["core==1"]));
        for rules in ["boto = '*'\nfs = '*'", "fs = '*'\nboto = '*'"] {
            assert_eq!(lock(&upstream, &format!("[pypi]\n{rules}")).0, expected, "{rules}");
        }
    }
}

#[test]
fn every_patch_release_gets_pins_that_it_can_install() {
    let upstream = with_names(&["early"]);
    for file in [
        wheel("app", "1", &["lib"]),
        wheel("lib", "1", &["early"]),
        Release::new("lib", "2").requires_python(">=3.11.5,!=3.12.0,!=3.12.1").wheel(),
        Distribution { requires_python: None, ..Release::new("quiet", "2").requires_python(">3.11").wheel() },
        wheel("quiet", "1", &[]),
    ] {
        upstream.add_distribution(&file);
    }
    for (python, rule, expected) in [
        ("==3.11.*", "app = '*'", "app 1, early 1, lib 1, lib 2"),
        ("3.12", "app = '*'", "app 1, early 1, lib 1, lib 2"),
        ("3.11.2", "app = '*'", "app 1, early 1, lib 1"),
        (">=3.11.5,<3.12", "app = '*'", "app 1, lib 2"),
        (">=3.12.2", "app = '*'", "app 1, lib 2"),
        ("3.11", "lib = { dependencies = false }", "lib 1, lib 2"),
        ("3.11", "quiet = '*'", "quiet 1, quiet 2"),
    ] {
        let (pinned, output) = lock(&upstream, &format!("python = '{python}'\n[pypi]\n{rule}"));
        assert_eq!(pinned, expected, "{python} {rule}");
        output.never_says("warning");
    }
}

#[test]
fn patch_releases_that_cannot_be_served_are_named() {
    let late = Release::new("late", "1").requires_python(">=3.11.5").wheel();
    let upstream = with_files(&[late.clone(), wheel("app", "1", &["late"])]);
    for rule in ["app = '*'", "late = '*'", "late = { dependencies = false }"] {
        let (pinned, output) = lock(&upstream, &format!("python = '3.11'\n[pypi]\n{rule}"));
        assert!(pinned.ends_with("late 1"), "{pinned}");
        output.says("warning").says("Python 3.11.0 to 3.11.4");
    }
    let project = unlocked(&upstream, "python = '3.11'");
    project.write("needs.txt", format!("late==1 --hash=sha256:{}", late.sha256()));
    project.door(&["allow", "--from", "needs.txt"]).success().says("Python 3.11.0 to 3.11.4");
    project.write("needs.txt", format!("late==1; python_full_version >= '3.11.5' --hash=sha256:{}", late.sha256()));
    project.door(&["lock"]).success().never_says("warning");
}

#[test]
fn a_dependency_of_some_patch_releases_is_solved_with_the_others() {
    let upstream = with_files(&[
        wheel("app", "1", &["lib", "shim; python_full_version < '3.11.3'"]),
        wheel("shim", "1", &["lib<2"]),
        wheel("lib", "1", &[]),
        wheel("lib", "2", &[]),
        wheel("tool", "1", &[]),
        wheel("tool", "2", &["lib>=2"]),
    ]);
    let (pinned, _) = lock(&upstream, "python = '3.11'\n[pypi]\napp = '*'\ntool = '*'");
    assert_eq!(pinned, "app 1, lib 1, lib 2, shim 1, tool 1, tool 2");
}

#[test]
fn what_an_sdist_records_of_its_dependencies_is_read() {
    let recorded = "base>=1\n\n[:python_version < \"3\"]\nancient\n\n[:sys_platform == \"linux\"]\nlinux\n\n\
                    [Fast_IO]\nfast\n\n[Fast_IO:os_name == \"nt\"]\nwindows\n\n[docs]\nsphinx\n";
    let declared = "[metadata]\nname = old\n[options]\ninstall_requires =\n    base>=1 # why\n    \
                    linux; sys_platform == 'linux'\n[options.extras_require]\nfast-io = fast\ndocs =\n  sphinx\n";
    let stated = "Metadata-Version: 2.1\nName: old\nVersion: 1\nRequires-Dist: base\nRequires-Dist: linux\n\
                  Provides-Extra: fast-io\nRequires-Dist: fast; extra == 'fast-io'\n";
    for (path, text) in [
        ("old.egg-info/requires.txt", recorded),
        ("src/Old.egg-info/requires.txt", &recorded.replace('\n', "\r\n")),
        ("setup.cfg", declared),
        ("PKG-INFO", stated),
    ] {
        let upstream = with_names(&["base", "linux", "fast"]);
        let sdist = legacy("old", "1").file("tests/other.egg-info/requires.txt", "planted").file(path, text);
        upstream.add_distribution(&sdist.sdist());
        let (pinned, output) = lock(&upstream, "[pypi]\nold = { extras = ['fast-io'] }");
        assert_eq!(pinned, "base 1, fast 1, linux 1, old 1", "{path}");
        output.never_says("warning");
    }
    let alone = legacy("old", "1").file("old.egg-info/SOURCES.txt", "setup.py\n");
    lock(&with_files(&[alone.sdist()]), "[pypi]\nold = '*'").1.never_says("warning");
}

#[test]
fn a_record_that_may_not_hold_here_is_used_with_a_warning() {
    let conditional = "needs = ['base']\nif sys.version_info >= (3, 11):\n    requirements.append('new')\n";
    for (setup, recorded) in [(conditional, "base\n"), ("setup()", "base\nnot a requirement\n")] {
        let upstream = with_names(&["base"]);
        let sdist = legacy("old", "1").file("setup.py", setup).file("old.egg-info/requires.txt", recorded);
        upstream.add_distribution(&sdist.sdist());
        let (pinned, output) = lock(&upstream, "[pypi]\nold = '*'");
        assert_eq!(pinned, "base 1, old 1");
        output.says("old = { version = \"==1\", requires = [");
    }
}

#[test]
fn what_setuptools_will_ask_for_is_pinned_or_else_named_before_the_approval() {
    let sdist = |path, text| {
        let upstream = with_names(&["helper", "wheel", "meson-python"]);
        upstream.add_distribution(&wheel("setuptools", "80", &[]));
        upstream.add_distribution(&Release::new("src", "1").file(path, text).sdist());
        upstream
    };
    for (path, text) in [
        ("setup.py", "setup(\n    setup_requires=[\n        'helper>=1',  # why\n    ],\n)"),
        ("setup.cfg", "[options]\nsetup_requires =\n    helper\n"),
    ] {
        let (pinned, output) = lock(&sdist(path, text), "scripts = 'allow'\n[pypi]\nsrc = '*'");
        assert_eq!(pinned, "helper 1, setuptools 80, src 1, wheel 1");
        output.never_says("warning");
    }
    for (path, text) in [
        ("setup.py", "setup(setup_requires=work_it_out())"),
        ("setup.py", "import os, numpy as np"),
        ("setup.py", "from Cython.Build import cythonize"),
        ("pyproject.toml", "[build-system]\nrequires = ['meson-python']\nbuild-backend = 'mesonpy'"),
        ("pyproject.toml", "[build-system"),
        ("pyproject.toml", "[build-system]\nrequires = []\nbuild-backend = 'own'\nbackend-path = ['.']"),
        ("setup.py", "urlretrieve(wheel)"),
    ] {
        let upstream = sdist(path, text);
        lock(&upstream, "[pypi]\nsrc = '*'").1.says("src = { version = \"==1\", build_requires = [");
        lock(&upstream, "[pypi]\nsrc = { build_requires = ['helper'] }").1.never_says("warning");
    }
}

#[test]
fn a_setuptools_that_is_too_old_for_the_python_is_named_before_the_approval() {
    let upstream = with_files(&[
        Release::new("src", "1").sdist().uploaded("2020-01-01T00:00:00Z"),
        wheel("setuptools", "65", &[]).uploaded("2022-09-01T00:00:00Z"),
        wheel("setuptools", "80", &[]),
    ]);
    let output = |settings| lock(&upstream, &format!("{settings}\n[pypi]\nsrc = '*'")).1;
    output("python = '3.12'\nas_of = 2023-01-01").says("pypi:setuptools==65, which does not run on Python 3.12");
    output("python = '3.11'\nas_of = 2023-01-01").never_says("warning");
    output("python = '3.12'").never_says("warning");
}

#[test]
fn an_sdist_that_imports_pkg_resources_gets_a_setuptools_that_has_it() {
    let sdist = Release::new("src", "1").file("setup.py", "import pkg_resources").sdist();
    let upstream =
        with_files(&[sdist, wheel("setuptools", "80", &[]), wheel("setuptools", "82", &[]), wheel("wheel", "1", &[])]);
    let (pinned, output) = lock(&upstream, "scripts = 'allow'\n[pypi]\nsrc = '*'");
    assert_eq!(pinned, "setuptools 80, src 1, wheel 1");
    output.says("pkg_resources");
}

#[test]
fn a_wheel_whose_metadata_has_another_version_is_passed_over() {
    let mislabelled = Release::new("a", "2").dist_info("METADATA", "Metadata-Version: 2.1\nName: a\nVersion: 0.0.0\n");
    assert_eq!(lock(&with_files(&[wheel("a", "1", &[]), mislabelled.wheel()]), "[pypi]\na = '*'").0, "a 1");
}

#[test]
fn a_wheel_that_pip_does_not_take_is_passed_over() {
    for (platform, tag) in [
        ("linux/amd64", "cp312-cp312-any"),
        ("linux/amd64", "cp38-abi3-any"),
        ("linux/amd64", "cp3-none-any"),
        ("linux/arm64", "py3-none-manylinux1_aarch64"),
        ("darwin/arm64", "py3-none-macosx_11_3_arm64"),
        ("all", "cp312-abi3-any"),
    ] {
        let upstream = with_files(&[wheel("a", "1", &[]), Release::new("a", "2").wheel_for(tag)]);
        let (pinned, _) = lock(&upstream, &format!("python = '3.12'\nplatforms = '{platform}'\n[pypi]\na = '*'"));
        assert_eq!(pinned, "a 1", "{tag}");
    }
}

#[test]
fn a_pin_that_some_sandboxes_cannot_install_is_a_warning() {
    let built = |tag: &str| Release::new("a", "1").wheel_for(&format!("py3-none-{tag}"));
    for (platform, file, warning) in [
        ("linux/amd64", built("manylinux_2_39_x86_64"), "glibc 2.39"),
        ("all", built(LINUX), "windows/amd64"),
        ("linux/amd64", wheel("a", "1", &["b>=1.*"]), "pip 24.1"),
    ] {
        let upstream = with_files(&[file, wheel("b", "1", &[])]);
        let list = format!("python = '3.12'\nplatforms = '{platform}'\n[pypi]\na = '*'");
        lock(&upstream, &list).1.says("warning").says(warning);
    }
}

#[test]
fn a_project_that_has_only_prereleases_needs_no_exact_rule() {
    let upstream = with_files(&[wheel("a", "1b1", &[]), wheel("a", "2b1", &[])]);
    assert_eq!(lock(&upstream, "[pypi]\na = '*'").0, "a 2b1");
}

#[test]
fn dependencies_that_an_expression_chooses_by_machine_get_a_warning() {
    for (setup, varies) in [
        ("setup(name='old',install_requires=['six'] if sys.platform=='linux' else ['base'])", true),
        ("setup(\n  install_requires=[\n    'base',  # it's (\n    'a' if PY2 else 'b',\n  ],\n)", true),
        ("keys = {'install_requires': ['base'] + (['a'] if os.name == 'nt' else [])}", true),
        ("reqs.append('a' if sys.version_info < (3,) else 'b')", true),
        ("if sys.platform == 'linux': reqs.append('a')", true),
        ("setup(install_requires=['base'], libraries=['m'] if sys.platform == 'linux' else [])", false),
        ("reqs = [r for r in ['base; python_version > \"3\"'] if r]\nabout = 'é", false),
    ] {
        let upstream = with_names(&["base"]);
        let sdist = legacy("old", "1").file("setup.py", setup).file("old.egg-info/requires.txt", "base\n");
        upstream.add_distribution(&sdist.sdist());
        let text = lock(&upstream, "[pypi]\nold = '*'").1.text();
        assert_eq!(text.contains("requires = ["), varies, "{setup}: {text}");
    }
}

#[test]
fn the_suggested_rule_keeps_the_terms_of_the_one_that_it_replaces() {
    let (public, private) = (with_files(&[wheel("old", "1", &[])]), with_files(&[legacy("old", "1").sdist()]));
    let project = unlocked(&public, "[pypi]\nold = { upstream = 'own', extras = ['fast'], min_age = '0d' }");
    project.configure(&format!("[upstream.pypi.own]\nurl = '{}'", private.url("/simple/")));
    let text = project.door(&["lock"]).success().says("extras = [\"fast\"]").says("min_age").text();
    let rule = text.split('`').find(|part| part.starts_with("old = {")).unwrap();
    project.allowlist("default", &format!("[pypi]\n{}", rule.replace("\"NAME\"", "")));
    project.door(&["lock"]).success().never_says("warning");
    assert_eq!(files(&project), ["old-1.tar.gz"]);
    assert_eq!(public.hits("/simple/old/"), 0);
}
