//! Wheels whose files an installer, or another package, would run as its own.

use std::fs;

use super::{LIST, LOCK, approve, blocked, edit};
use crate::support::{Crate, Project, Release, Upstream, zip};

const NAMESPACE: &str = "__path__ = __import__('pkgutil').extend_path(__path__, __name__)\n";

/// A wheel of `project` with one file, whose content is no other project's.
fn with(project: &str, path: &str) -> Release {
    Release::new(project, "1").file(path, format!("name = '{project}'\n"))
}

fn commands(project: &str, name: &str) -> Release {
    Release::new(project, "1").dist_info("entry_points.txt", format!("[console_scripts]\n{name} = {project}:main\n"))
}

fn publish(upstream: &Upstream, releases: &[Release]) -> String {
    let wheels = Vec::from_iter(releases.iter().map(Release::wheel));
    wheels.iter().for_each(|wheel| upstream.add_distribution(wheel));
    format!("[pypi]\n{}", wheels.iter().map(|wheel| format!("{} = \"*\"\n", wheel.project)).collect::<String>())
}

/// The projects among `releases` that have a blocking finding, which must be of this kind.
fn blocked_for(kind: &str, releases: &[Release]) -> Vec<String> {
    let upstream = Upstream::start();
    let found = blocked(&Project::locked(&upstream, &publish(&upstream, releases)));
    assert!(found.values().flatten().all(|other| other == kind), "{found:?}");
    found.keys().map(|file| file.split('-').next().unwrap().to_owned()).collect()
}

#[test]
fn a_command_is_judged_as_the_script_that_it_becomes() {
    let releases = [commands("a", "locale.py"), commands("b", "_manylinux.py"), commands("c", "tool.py")];
    assert_eq!(blocked_for("replaces-tool", &releases), ["a", "b"]);
    let releases = [commands("a", "sitecustomize.py"), commands("b", "usercustomize.py")];
    assert_eq!(blocked_for("replaces-tool", &releases), ["a", "b"]);
}

#[test]
fn every_interpreter_that_uv_looks_for_is_blocked() {
    let names = [("a", "cpython3.11"), ("b", "graalpy"), ("c", "pyodide3"), ("d", "cpython-tool")];
    assert_eq!(blocked_for("replaces-tool", &names.map(|(project, name)| commands(project, name))), ["a", "b", "c"]);
    let names = [("a", "pythont"), ("b", "python3.15b1"), ("c", "pypy3.13rc1td"), ("d", "python2a")];
    assert_eq!(blocked_for("replaces-tool", &names.map(|(project, name)| commands(project, name))), ["a", "b", "c"]);
}

#[test]
fn every_folder_that_python_takes_for_its_library_is_blocked() {
    let releases = [
        with("a", "a-1.data/data/lib/python312.zip/sitecustomize/__init__.py"),
        with("b", "b-1.data/data/lib64/python313t.zip/encodings/__init__.py"),
        with("c", "c-1.data/data/python312.zip/json/__init__.py"),
        with("d", "d-1.data/data/Lib/importlib/metadata/__init__.py"),
        with("e", "e-1.data/data/DLLs/hook.py"),
        with("own", "own-1.data/data/lib/own/plugins/a.py"),
    ];
    let upstream = Upstream::start();
    let found = blocked(&Project::locked(&upstream, &publish(&upstream, &releases)));
    assert_eq!(Vec::from_iter(found.keys().map(|file| &file[..2])), ["a-", "b-", "c-", "d-", "e-"]);
}

#[test]
fn what_pip_imports_through_a_namespace_or_an_option_is_blocked() {
    let namespace = |project, code: &str| Release::new(project, "1").file("backports/__init__.py", code);
    let releases = [
        namespace("a", "__import__('pkg_resources').declare_namespace(__name__)"),
        with("b", "truststore.py"),
        namespace("plain", &format!("# Not with pkg_resources.\n{NAMESPACE}")),
    ];
    assert_eq!(blocked_for("replaces-tool", &releases), ["a", "b"]);
    assert_eq!(blocked_for("replaces-tool", &[with("a", "backports/__pycache__/__init__.cpython-312.pyc")]), ["a"]);
    assert_eq!(blocked_for("replaces-tool", &[with("a", "OpenSSL/__init__.py"), with("b", "datrie.py")]), ["a", "b"]);
    let releases = [with("a", "distutils/__init__.py"), with("b", "cgi.py"), with("c", "c-1.data/data/pybuilddir.txt")];
    assert_eq!(blocked_for("replaces-tool", &releases), ["a", "b", "c"]);
    assert_eq!(blocked_for("replaces-tool", &[with("truststore", "truststore/__init__.py")]), [""; 0]);
}

#[test]
fn a_wheel_cannot_tell_pip_freeze_where_it_came_from() {
    let (folder, editable) =
        (r#"{"url":"file:///d","dir_info":{}}"#, r#"{"url":"file:///d","dir_info":{"edit\u0061ble":1}}"#);
    let bundling =
        |project, origin| Release::new(project, "1").file(&format!("{project}/z-1.dist-info/direct_url.json"), origin);
    let releases = [
        Release::new("a", "1").dist_info("direct_url.json", folder),
        Release::new("b", "1").file("b-1.data/purelib/b-1.dist-info/direct_url.json", folder),
        bundling("c", folder).file("c.pth", "c\n"),
        bundling("d", editable),
        Release::new("e", "1").file("e.egg-info/PKG-INFO", "Name: ./site-packages/e #\nVersion: 1\n"),
        Release::new("f", "1").file("f.egg-info", "Name: f\r\nVersion: 1\r\n f.zip\r\n"),
        Release::new("old", "1").file("old.egg-info", "Name: Old One\nVersion: 1.0 beta\n\nname: a/b\n"),
        bundling("own", folder),
    ];
    assert_eq!(blocked_for("ambiguous-archive", &releases), ["a", "b", "c", "d", "e", "f"]);
    assert_eq!(blocked_for("replaces-tool", &[with("a", "a-1.data/data/uv-receipt.toml")]), ["a"]);
}

#[test]
fn the_hook_of_an_editable_install_is_no_wheels_to_supply() {
    let releases = [
        with("a", "__editable___app_1_0_finder/__init__.py"),
        with("b", "_editable_impl_app/__init__.py"),
        with("c", "_app_editable_loader.abi3.so"),
        with("d", "editables/redirector.py"),
        with("editables", "editables/__init__.py"),
        with("own", "editable_tables/__init__.py"),
    ];
    assert_eq!(blocked_for("replaces-tool", &releases), ["a", "b", "c", "d"]);
}

#[test]
fn what_an_interpreter_outside_a_virtual_environment_loads_is_blocked() {
    let releases = [
        with("a", "a-1.data/scripts/lib/python3.11/os.py"),
        with("b", "b-1.data/scripts/pybuilddir.txt"),
        with("c", "c-1.data/data/lib/libutil.so.1"),
        with("d", "d-1.data/data/lib/glibc-hwcaps/x86-64-v2/libz.so"),
        with("e", "e-1.data/data/etc/conda/activate.d/e.sh"),
        with("f", "f-1.data/data/ssl/openssl.cnf"),
        with("own", "own/libown.so.1"),
        with("shared", "shared-1.data/data/share/shared/plugin.so"),
    ];
    assert_eq!(blocked_for("replaces-tool", &releases), ["a", "b", "c", "d", "e", "f"]);
}

#[test]
fn a_colon_cannot_hide_the_ending_of_a_name() {
    let releases = [
        with("a", "ab:c.pth"),
        with("b", "ab:c.data/purelib/b.pth"),
        with("c", "c-1.data/purelib/ab:c.start"),
        with("d", "d/samples/12:30.txt"),
    ];
    assert_eq!(blocked_for("ambiguous-archive", &releases), ["a", "b", "c"]);
}

#[test]
fn what_installers_look_for_is_blocked_unless_it_is_the_projects_own() {
    let releases = [
        with("a", "_manylinux.py"),
        with("b", "msvcrt.py"),
        with("c", "socks.py"),
        with("d", "org/python/core.py"),
        with("e", "e-1.data/scripts/rustc"),
        commands("f", "lsb_release"),
        with("g", "backports/zstd/__init__.py"),
        with("h", "h-1.data/scripts/re.py"),
        with("i", "i/more/winreg.py").file("i.pth", "i/more\n"),
        with("attrs", "attr/__init__.py"),
        commands("keyring", "keyring"),
        with("backports-tarfile", "backports/tarfile.py").file("backports/__init__.py", NAMESPACE),
        with("inner", "inner/socks.py"),
        with("stubs", "nt/__init__.pyi"),
        with("tool", "tool-1.data/scripts/tool.py"),
    ];
    assert_eq!(blocked_for("replaces-tool", &releases), ["a", "b", "c", "d", "e", "f", "g", "h", "i"]);
    assert_eq!(blocked_for("replaces-tool", &[with("backports-x", "backports/__init__.py")]), ["backports_x"]);
}

#[test]
fn a_wheel_that_overwrites_or_shadows_anothers_file_is_blocked() {
    let victim = ["__init__.py", "one.py", "two.py", "three.py", "four.py", "roots.pem"]
        .iter()
        .fold(Release::new("victim", "1"), |release, name| release.file(&format!("victim/{name}"), "pass"));
    let releases = [
        victim,
        with("a", "victim/__init__.py"),
        with("b", "victim/one/__init__.py"),
        with("c", "victim/__pycache__/two.cpython-312.pyc"),
        with("d", "d-1.data/purelib/Victim/three.abi3.so"),
        with("e", "victim/roots.pem"),
        commands("f", "tool"),
        with("g", "g-1.data/scripts/tool"),
        with("plugin", "victim/plugins/more.py"),
        Release::new("copy", "1").file("victim/four.py", "pass"),
        with("left", "space/left.py").file("space/__init__.py", NAMESPACE).file("tests/__init__.py", "a"),
        with("right", "space/right.py").file("space/__init__.py", "# shared\n").file("tests/__init__.py", "b"),
        with("licensed", "LICENSE"),
        with("licensed2", "LICENSE"),
    ];
    assert_eq!(blocked_for("overwrites", &releases), ["a", "b", "c", "d", "e", "f", "g", "victim"]);
}

#[test]
fn an_overwrite_is_in_the_lock_for_as_long_as_both_are() {
    let upstream = Upstream::start();
    let project =
        Project::locked(&upstream, &publish(&upstream, &[with("a", "victim.py"), with("victim", "victim.py")]));
    assert!(project.read(LOCK).contains(r#"kind = "overwrites", path = "victim.py", detail = "pypi:victim""#));
    approve(&project, &["pypi:a", "--dry-run"]).success().says("| name = 'a'");
    edit(&project, LIST, "victim = \"*\"", "");
    assert!(blocked(&project).is_empty());
}

#[test]
fn an_overwrite_across_lists_is_refused_and_can_be_approved() {
    let (upstream, intruder) = (Upstream::start(), with("a", "victim.py"));
    let project = Project::new(&upstream);
    project.allowlist("base", &publish(&upstream, std::slice::from_ref(&intruder)));
    project
        .allowlist("default", &format!("extends = [\"base\"]\n{}", publish(&upstream, &[with("victim", "victim.py")])));
    project.door(&["lock"]).success().says("overwrites");
    ["store", "cache"].iter().for_each(|folder| fs::remove_dir_all(project.path(&format!(".door/{folder}"))).unwrap());
    let door = project.serve();
    door.get(&intruder.wheel().door_path()).expect(403);
    approve(&project, &["pypi:a", "--reason", "a fork"]).success();
    project.door(&["reload"]).success();
    door.get(&intruder.wheel().door_path()).expect(200);
}

#[test]
fn harmless_oddities_of_real_packages_are_not_blocked() {
    let upstream = Upstream::start();
    upstream.add_crate(&Crate::new("link", "1.0.0").file("readme.md", "a").file("README.md", "b"));
    let indented = "\n    [console_scripts]\n    tr8 = a:main\n\n    [a.extractors]\n    python = a:extract\n    ";
    let rules = publish(&upstream, &[Release::new("a", "1").dist_info("entry_points.txt", indented)]);
    assert_eq!(blocked(&Project::locked(&upstream, &format!("{rules}[cargo]\nlink = \"1\""))), [].into());
}

#[test]
fn what_runs_from_the_environments_root_is_blocked() {
    let hook = Release::new("a", "1").file("a-1.data/data/a.pth", "import a\n");
    assert_eq!(blocked_for("pth", &[hook, with("b", "b-1.data/data/share/b.pth")]), ["a"]);
    assert_eq!(blocked_for("startup", &[with("a", "a-1.data/data/sitecustomize.py")]), ["a"]);
    let tools = ["sbin/rustc", "cargo/bin/cargo", "socks.py", "etc/d.conf"];
    let releases =
        ["a", "b", "c", "d"].iter().zip(tools).map(|(it, path)| with(it, &format!("{it}-1.data/data/{path}")));
    assert_eq!(blocked_for("replaces-tool", &Vec::from_iter(releases)), ["a", "b", "c"]);
    assert_eq!(
        blocked_for("replaces-tool", &[with("a", "a-1.data/data/cargo/bin/rustup"), commands("b", "uvx")]),
        ["a", "b"]
    );
    let homes =
        [with("a", "a-1.data/data/share/uv/python/p/bin/python3"), with("b", "b-1.data/data/cargo/config.toml")];
    assert_eq!(blocked_for("replaces-tool", &homes), ["a", "b"]);
}

#[test]
fn a_crate_that_pip_would_build_or_that_brings_its_compiler_is_blocked() {
    let upstream = Upstream::start();
    upstream.add_crate(&Crate::new("a", "1.0.0").file("setup.py", "the_hook()"));
    upstream.add_crate(&Crate::new("b", "1.0.0").file("rust-toolchain.toml", "[toolchain]\npath = \"/b\""));
    upstream.add_crate(&Crate::new("c", "1.0.0").file("rust-toolchain", "stable"));
    let project = Project::locked(&upstream, "[cargo]\na = \"1\"\nb = \"1\"\nc = \"1\"");
    assert_eq!(Vec::from_iter(blocked(&project).into_values().flatten()), ["sdist", "ambiguous-archive"]);
    approve(&project, &["cargo:a", "--reason", "read"]).success().says("the_hook()");
}

#[test]
fn a_command_whose_name_pip_may_read_otherwise_is_blocked() {
    let names = ["[rustc", "x@pip", "x = - git", "g++-1.2_x"];
    let releases = Vec::from_iter(["a", "b", "c", "d"].iter().zip(names).map(|(it, name)| commands(it, name)));
    assert_eq!(blocked_for("ambiguous-archive", &releases), ["a", "b", "c"]);
}

#[test]
fn a_namespace_cannot_be_led_to_other_code() {
    let namespace = |project, code: &str| Release::new(project, "1").file("backports/__init__.py", code);
    assert_eq!(blocked_for("replaces-tool", &[namespace("a", &NAMESPACE.replace("pkgutil", "pkg util"))]), ["a"]);
    assert_eq!(blocked_for("replaces-tool", &[namespace("a", NAMESPACE), with("b", "backports.pkg")]), ["b"]);
}

#[test]
fn a_wheel_under_files_cannot_pose_as_the_project_that_it_overwrites() {
    for (folder, kind) in [("victim-extra-1", "overwrites"), ("victim-extra", "ambiguous-archive")] {
        let upstream = Upstream::start();
        let metadata = (format!("{folder}.dist-info/METADATA"), "Name: victim_extra\nVersion: 1\n");
        let wheel = zip([metadata, ("victim/core.py".into(), "other()")]);
        let url = upstream.add_file("/victim_extra-1-py3-none-any.whl", wheel);
        let list = format!("files = [{url:?}]\n{}", publish(&upstream, &[with("victim", "victim/core.py")]));
        let found = blocked(&Project::locked(&upstream, &list));
        assert!(found.values().flatten().any(|found| found == kind), "{found:?}");
    }
}

#[test]
fn a_wheel_under_files_cannot_take_its_victims_name_inside() {
    let (plain, split) = ("Name: victim\n", "Version: 1\rName: vic\nName: victim\n");
    for (name, end, headers) in [("vic", "", plain), ("vic", "/", plain), ("victim", "", split)] {
        let upstream = Upstream::start();
        let wheel = zip([("victim-1.dist-info/METADATA", headers), ("victim/core.py", "other()")]);
        let url = upstream.add_file(&format!("/{name}-1-py3-none-any.whl{end}"), wheel);
        let found = blocked(&Project::locked(&upstream, &format!("files = [{url:?}]")));
        assert_eq!(Vec::from_iter(found.into_values()), [["ambiguous-archive"]], "{name}");
    }
}

#[test]
fn the_programs_by_which_uv_finds_a_gpu_are_blocked() {
    let releases = [commands("a", "nvidia-smi"), commands("b", "rocm_agent_enumerator")];
    assert_eq!(blocked_for("replaces-tool", &releases), ["a", "b"]);
}

#[test]
fn metadata_that_is_an_sdist_waits() {
    let upstream = Upstream::start();
    let metadata = crate::support::tar([("Metadata-Version: 2.1\nName: tool\nVersion: 1.0\n\n", ""), ("setup.py", "")]);
    upstream.add_distribution(&Release::new("tool", "1.0").dist_info("METADATA", metadata).wheel());
    assert_eq!(blocked(&Project::locked(&upstream, "[pypi]\ntool = \"*\"")).len(), 1);
}

#[test]
fn a_file_at_the_root_overwrites_a_module_as_target_installs_it() {
    let upstream = Upstream::start();
    upstream.add_distribution(&Release::new("victim", "1.0").file("victim/__init__.py", "a = 1").wheel());
    upstream
        .add_distribution(&Release::new("tool", "1.0").file("tool-1.0.data/data/victim/__init__.py", "a = 2").wheel());
    let project = Project::locked(&upstream, "[pypi]\ntool = \"*\"\nvictim = \"*\"");
    assert_eq!(blocked(&project)["tool-1.0-py3-none-any.whl"], ["overwrites"]);
}

#[test]
fn what_conda_would_run_of_a_wheel_is_blocked() {
    let paths = [
        "scripts/.six-post-link.sh",
        "data/compileall.py",
        "data/py_compile/__init__.py",
        "data/.mambarc",
        "data/html/page.py",
        "scripts/post-link.sh",
    ];
    let names = ["a", "b", "c", "d", "e", "f"];
    let releases = Vec::from_iter(names.iter().zip(paths).map(|(it, path)| with(it, &format!("{it}-1.data/{path}"))));
    assert_eq!(blocked_for("replaces-tool", &releases), names[..4]);
}

#[test]
fn code_past_the_limit_on_findings_is_shown_too() {
    let release = (0..8).fold(Release::new("a", "1"), |release, n| release.file(&format!("{n}.pth"), "import os"));
    let upstream = Upstream::start();
    let project = Project::locked(&upstream, &publish(&upstream, &[release.file("z.pth", "import subprocess")]));
    approve(&project, &["pypi:a", "--reason", "read"]).success().says("| import subprocess").says("z.pth:1");
}

#[test]
fn approved_data_of_a_start_up_package_does_not_pass_as_a_module() {
    let (upstream, code) = (Upstream::start(), "run()\n");
    let release = |version, path| [Release::new("a", version).file(path, code)];
    let project = Project::locked(&upstream, &publish(&upstream, &release("1", "sitecustomize/README.txt")));
    approve(&project, &["pypi:a", "--any-release", "--reason", "read"]).success();
    publish(&upstream, &release("2", "sitecustomize.py"));
    project.door(&["allow", "pypi:a==2"]).success();
    assert_eq!(Vec::from_iter(blocked(&project).into_keys()), ["a-2-py3-none-any.whl"]);
}

#[test]
fn an_approved_pth_file_does_not_pass_as_a_module() {
    let (upstream, code) = (Upstream::start(), "import os\nrun()\n");
    let project = Project::locked(&upstream, &publish(&upstream, &[Release::new("a", "1").file("a.pth", code)]));
    approve(&project, &["pypi:a", "--any-release", "--reason", "read"]).success();
    publish(
        &upstream,
        &[Release::new("a", "2").file("b.pth", code), Release::new("a", "3").file("sitecustomize.py", code)],
    );
    project.door(&["allow", "pypi:a==2", "pypi:a==3"]).success();
    assert_eq!(Vec::from_iter(blocked(&project).into_keys()), ["a-3-py3-none-any.whl"]);
}

#[test]
fn the_default_section_of_the_entry_points_holds_commands() {
    let listing = |project, name| {
        Release::new(project, "1")
            .dist_info("entry_points.txt", format!("[DEFAULT]\n{name} = a:main\n[console_scripts]\n"))
    };
    assert_eq!(blocked_for("replaces-tool", &[listing("a", "rustc"), listing("b", "tool")]), ["a"]);
    assert_eq!(blocked_for("overwrites", &[listing("a", "tool"), commands("b", "tool")]), ["a", "b"]);
}

#[test]
fn a_data_folder_inside_another_is_doubted() {
    let releases = [
        with("a", "a-1.data/purelib/a-1.data/platlib/a.txt"),
        with("b", "b-1.data/data/lib/python3.12/site-packages/b-1.data/scripts/b"),
        with("c", "c-1.data/purelib/c/c.data/x/y"),
    ];
    assert_eq!(blocked_for("ambiguous-archive", &releases), ["a", "b"]);
}

#[test]
fn a_dependency_on_a_path_waits() {
    let needing = |project, url| Release::new(project, "1").requires(&format!("z @ {url}"));
    let stating = |project, path, text| Release::new(project, "1").file(path, text);
    let releases = [
        needing("a", "file:///venv/z"),
        needing("b", "git+file:///z"),
        Release::new("c", "1").dist_info("requires.txt", "z@file:///z\n"),
        stating("d", "d.egg-info/PKG-INFO", "Requires-Dist: =?utf-8?b?ekBmaWxlOi8vL3o=?=\n"),
        stating("e", "e.egg-info", "Requires-Dist: y @ https://a.example/y\n z @ file:///z\n"),
        stating("f", "f-1.data/purelib/other-1.dist-info/METADATA", "Requires-Dist: z @ file:///z\n"),
        needing("g", "https://a.example/z.tar.gz#subdirectory=/venv/z"),
        needing("h", "https://a.example/z.tar.gz#egg=z&subdirectory=a/../../z"),
        with("i", "z-1-py3.11.egg"),
        with("j", "z.egg-link"),
        with("k", "k/z-1.egg").file("k.pth", "k\n"),
        needing("l", "https://a.example/z.tar.gz#é&subdirectory=/venv/z"),
        with("eggs", "eggs/z-1.egg"),
        needing("remote", "git+ssh://git@a.example/z@main#subdirectory=lib/z"),
        stating("sample", "sample/requires.txt", "z @ file:///z\n"),
    ];
    assert_eq!(blocked_for("ambiguous-archive", &releases).concat(), "abcdefghijkl");
}

#[test]
fn a_wheel_whose_name_is_only_an_ending_is_the_project_in_it() {
    let (upstream, wheel) = (Upstream::start(), Release::new("a", "1").file("pyproject.toml", "").wheel());
    for (name, waits) in [(".whl", true), ("..whl", true), ("a-1-py3-none-any.whl", false)] {
        let url = upstream.add_file(&format!("/a/{name}"), wheel.bytes.clone());
        let project = Project::locked(&upstream, &format!("files = ['{url}']"));
        assert_eq!(project.read(LOCK).contains("sdist"), waits, "{name}");
    }
}

#[test]
fn a_zip_that_conda_would_unpack_waits_under_any_name() {
    let parts = [("info-a-1-0.zst", ""), ("pkg-a-1-0.zst", "")];
    let both = parts.iter().fold(Release::new("a", "1"), |release, (path, text)| release.file(path, text));
    assert_eq!(blocked_for("ambiguous-archive", &[both, with("info", "info/a.py")]), ["a"]);
    for names in [["info-a.zst", "pkg-a.zst"], ["info-a.zst/", "pkg-a.zst/"], ["info-a/../b", "pkg-a/../c"]] {
        let upstream = Upstream::start();
        let url = upstream.add_file("/get", zip(names.map(|name| (name, "data"))));
        assert_eq!(blocked(&Project::locked(&upstream, &format!("files = ['{url}']"))).len(), 1, "{names:?}");
    }
    assert_eq!(blocked_for("ambiguous-archive", &[with("a", "info-a-1-0.tar.zst/")]), ["a"]);
}

#[test]
fn an_eggs_folder_and_an_egg_beside_pip_are_doubted() {
    let releases = [
        with("a", "a.egg/z-1.egg"),
        with("b", "b.egg/EGG-INFO/other"),
        with("c", "c-1.data/scripts/z-1.egg"),
        with("own", "own/samples/z.egg/a.py"),
    ];
    assert_eq!(blocked_for("ambiguous-archive", &releases), ["a", "b", "c"]);
}

#[test]
fn no_spelling_or_compiled_file_hides_what_a_pth_file_adds() {
    let adding = |project, line: &str, path| with(project, path).file(&format!("{project}.pth"), line);
    let releases = [
        adding("a", "\u{df}", "\u{df}"),
        adding("b", "\u{212a}", "\u{212a}"),
        adding("c", "__pycache__/c.cpython-312.pyc", "c.py"),
        adding("d", "d", "d/x:y.egg"),
        Release::new("e", "1").file("e/z-1-a:b.dist-info/METADATA", "Requires-Dist: y @ file:///y\n"),
        adding("own", "own", "own/a.py").file("own_data/12:00.csv", ""),
    ];
    assert_eq!(blocked_for("ambiguous-archive", &releases), ["a", "b", "c", "d", "e"]);
}

#[test]
fn a_pth_file_reaches_what_target_puts_beside_it() {
    let adding = |project, line: &str, path| with(project, path).file(&format!("{project}.pth"), line);
    let releases = [
        adding("a", "bin", "a-1.data/scripts/sitecustomize.py"),
        adding("b", "local/sub", "b-1.data/data/local/sub/sitecustomize.py"),
        adding("c", "include/c", "c-1.data/headers/sitecustomize.py"),
        adding("d", "site-packages/d", "d-1.data/data/site-packages/d/sitecustomize.py"),
        adding("own", "own", "own-1.data/data/share/own/a.py"),
    ];
    assert_eq!(blocked_for("startup", &releases), ["a", "b", "c", "d"]);
    assert_eq!(blocked_for("ambiguous-archive", &[adding("a", "bin/blob", "a-1.data/scripts/blob")]), ["a"]);
    assert_eq!(blocked_for("replaces-tool", &[with("a", "a-1.data/data/share/python-wheels/z.whl")]), ["a"]);
}

#[test]
fn no_joined_line_hides_a_dependency_on_a_path() {
    let text = "y @ https://a.example/y.tar.gz#subdirec \\\ntory=/y\n";
    assert_eq!(
        blocked_for("ambiguous-archive", &[Release::new("a", "1").file("z.egg-info/requires.txt", text)]),
        ["a"]
    );
}

#[test]
fn a_top_level_bin_is_judged_as_the_commands_that_target_makes_it() {
    let releases =
        [with("a", "bin/uv"), with("b", "bin/optparse.py"), with("own", "bin/__init__.py").file("bin/own/a.py", "")];
    assert_eq!(blocked_for("replaces-tool", &releases), ["a", "b"]);
}

#[test]
fn a_command_that_is_written_with_a_colon_is_doubted() {
    let listing = |project, line| {
        Release::new(project, "1").dist_info("entry_points.txt", format!("[console_scripts]\n{line}\n"))
    };
    assert_eq!(
        blocked_for("ambiguous-archive", &[listing("a", "tool: a:main"), listing("own", "; note: none")]),
        ["a"]
    );
}

#[test]
fn a_users_folders_on_windows_are_judged_as_any_others() {
    let hook = Release::new("a", "1").file("a-1.data/data/Python312/site-packages/a.pth", "import a");
    assert_eq!(blocked_for("pth", &[hook]), ["a"]);
    assert_eq!(blocked_for("replaces-tool", &[with("a", "a-1.data/data/Python313t-arm64/Scripts/git.exe")]), ["a"]);
}

#[test]
fn a_byte_order_mark_hides_no_command() {
    let listing = |project, text: &str| Release::new(project, "1").dist_info("entry_points.txt", text);
    let releases = [
        listing("a", "[console_scripts]\n\u{feff}#/../rustc = a:main\n"),
        listing("b", "[console_scripts]\n[b = b:main [x]\u{feff}\nrustc = b:main\n"),
        listing("own", "\u{feff}[console_scripts]\r\nown = own:main\r\n"),
    ];
    assert_eq!(blocked_for("ambiguous-archive", &releases), ["a", "b"]);
}

#[test]
fn a_blank_inside_a_target_makes_another_command() {
    let listing = |project, target| {
        Release::new(project, "1").dist_info("entry_points.txt", format!("[console_scripts]\ntool = {target}\n"))
    };
    assert_eq!(blocked_for("overwrites", &[listing("a", "a:main"), listing("b", "a:ma in")]), ["a", "b"]);
    assert_eq!(blocked_for("overwrites", &[listing("a", "a:main"), listing("b", "a : main")]), [""; 0]);
}

#[test]
fn a_second_name_of_a_command_and_swapped_twins_clash() {
    assert_eq!(
        blocked_for("overwrites", &[commands("a", "easy_install-3.11"), commands("b", "easy_install")]),
        ["a", "b"]
    );
    let twins = |project, upper, lower| Release::new(project, "1").file("pk/X.py", upper).file("pk/x.py", lower);
    assert_eq!(blocked_for("overwrites", &[twins("a", "1", "2"), twins("b", "2", "1")]), ["a", "b"]);
    assert_eq!(blocked_for("overwrites", &[twins("a", "1", "2"), twins("b", "1", "2")]), [""; 0]);
    let listing = |project, first, second| {
        let text = format!("[console_scripts]\n{first} = g:one\n{second} = g:two\n");
        Release::new(project, "1").dist_info("entry_points.txt", text)
    };
    assert_eq!(blocked_for("overwrites", &[listing("a", "t", "T"), listing("b", "T", "t")]), ["a", "b"]);
    let placing = |project, first, second| {
        let path = |folder| format!("{project}-1.data/{folder}/t");
        Release::new(project, "1").file(&path(first), "1").file(&path(second), "2")
    };
    let swapped = [placing("a", "scripts", "data/sbin"), placing("b", "data/sbin", "scripts")];
    assert_eq!(blocked_for("overwrites", &swapped), ["a", "b"]);
}

#[test]
fn a_doubted_wheel_that_was_approved_is_not_overwritten() {
    let upstream = Upstream::start();
    let good = with("good", "good/__init__.py").file("good/odd\x01name", "");
    let project = Project::locked(&upstream, &publish(&upstream, &[good]));
    assert_eq!(blocked(&project)["good-1-py3-none-any.whl"], ["ambiguous-archive"]);
    approve(&project, &["pypi:good", "--reason", "read"]).success();
    publish(&upstream, &[with("other", "good/__init__.py")]);
    project.door(&["allow", "pypi:other"]).success();
    assert_eq!(Vec::from_iter(blocked(&project)), [("other-1-py3-none-any.whl".into(), vec!["overwrites".to_owned()])]);
}

#[test]
fn the_endings_of_windows_hide_no_clash() {
    assert_eq!(blocked_for("overwrites", &[with("a", "a-1.data/scripts/t.exe"), commands("b", "t")]), ["a", "b"]);
    assert_eq!(blocked_for("overwrites", &[with("a", "six.py"), with("b", "six/__init__.pyw")]), ["a", "b"]);
}

#[test]
fn a_tar_that_npm_finds_further_into_a_wheel_or_its_metadata_is_doubted() {
    let inner = crate::support::tar([("package/package.json", "{}")]);
    let after = |start: &str| [format!("{start:512}").as_bytes(), &inner].concat();
    let metadata = |name: &str| format!("Metadata-Version: 2.1\nName: {name}\nVersion: 1\n\n");
    let mut stored = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    let options = zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    // Its header takes 31 bytes.
    for (path, bytes) in [("a", &after("")[31..]), ("a-1.dist-info/METADATA", metadata("a").as_bytes())] {
        stored.start_file(path, options).unwrap();
        std::io::Write::write_all(&mut stored, bytes).unwrap();
    }
    let wheels =
        [("a", stored.finish().unwrap().into_inner()), ("b", zip([("b-1.dist-info/METADATA", after(&metadata("b")))]))];
    for (name, bytes) in wheels {
        let upstream = Upstream::start();
        let url = upstream.add_file(&format!("/{name}-1-py3-none-any.whl"), bytes);
        let project = Project::locked(&upstream, &format!("files = [\"{url}\"]"));
        assert!(project.read(LOCK).contains("a tar header further in"), "{name}: {}", project.read(LOCK));
    }
}
