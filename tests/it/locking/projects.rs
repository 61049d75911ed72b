//! Local Python projects, whichever input leads to them.

use super::*;

const FLIT: &str = "[build-system]\nrequires = ['flit-core<4']\nbuild-backend = 'flit_core.buildapi'\n";
const HATCH: &str = "[build-system]\nrequires = ['hatchling']\nbuild-backend = 'hatchling.build'\n";
const POETRY: &str = "[build-system]\nrequires = ['poetry-core']\nbuild-backend = 'poetry.core.masonry.api'\n";
const UV_LOCK: &str = "version = 1\nrequires-python = '>=3.10'\n";

fn index() -> Upstream {
    let names = ["editables", "hatchling", "poetry-core", "runtime", "socks", "tester", "linter", "plugin"];
    let upstream = with_files(&names.map(|name| wheel(name, "0.5", &[])));
    for file in [
        wheel("flit-core", "3.1", &[]),
        wheel("flit-core", "3.9", &[]).uploaded("2025-06-01T00:00:00Z"),
        wheel("flit-core", "4", &[]),
        wheel("lib", "1.0", &[]),
        wheel("lib", "1.5", &[]),
        wheel("lib", "2.0", &[]).uploaded("2025-06-01T00:00:00Z"),
        wheel("strict", "1", &["lib<1.5", "linter"]),
        wheel("addon", "1", &["app"]),
        // Strangers' packages, with the names of local ones.
        wheel("app", "9", &[]),
        wheel("core", "9", &[]),
    ] {
        upstream.add_distribution(&file);
    }
    upstream
}

fn pyproject(backend: &str, name: &str, rest: &str) -> String {
    format!("{backend}[project]\nname = '{name}'\nversion = '1'\n{rest}\n")
}

fn member(name: &str, source: &str) -> String {
    format!("[[package]]\nname = '{name}'\nversion = '1'\nsource = {{ {source} }}\n")
}

/// Writes the files, and allows what the arguments name.
fn allow(upstream: &Upstream, files: &[(&str, &str)], arguments: &[&str]) -> (Project, Output) {
    let project = Project::new(upstream);
    files.iter().for_each(|(path, text)| drop(project.write(path, text)));
    let output = project.door(&[&["allow"], arguments].concat());
    (project, output)
}

/// The pins after an `allow` that has nothing to warn of.
fn quietly_pinned(files: &[(&str, &str)], arguments: &[&str]) -> String {
    let (project, output) = allow(&index(), files, arguments);
    output.success().never_says("warning");
    project.door(&["lock", "--check"]).success();
    pins(&project)
}

#[test]
fn a_uv_lock_brings_what_its_own_project_builds_with() {
    let upstream = index();
    let lock = format!("{UV_LOCK}{}", member("app", "editable = '.'"));
    let files = [("app/uv.lock", &*lock), ("app/pyproject.toml", &pyproject(FLIT, "app", ""))];
    let (project, output) = allow(&upstream, &files, &["--from", "app/uv.lock"]);
    output.success().never_says("warning");
    assert_eq!(pins(&project), "flit-core 3.9");
    assert_eq!(via(&project, "flit-core"), ["lockfile:../app/uv.lock"]);

    project.write("app/pyproject.toml", pyproject(HATCH, "app", ""));
    project.door(&["lock", "--check"]).exits(1).says("stale");
    project.door(&["lock"]).success();
    assert_eq!(pins(&project), "editables 0.5, hatchling 0.5");

    std::fs::remove_file(project.path("app/pyproject.toml")).unwrap();
    project.door(&["lock"]).success().says("uv.lock:3").says("what it needs is not pinned");
}

#[test]
fn a_uv_lock_brings_the_builds_of_members_and_paths_but_not_of_virtual_projects() {
    let members = [
        member("root", "virtual = '.'"),
        member("core", "editable = 'packages/core'"),
        member("near", "directory = '../near'"),
        member("packed", "path = 'vendor/packed-1.tar.gz'"),
    ];
    let upstream = index();
    let project = Project::new(&upstream);
    project.write("app/uv.lock", format!("{UV_LOCK}{}", members.concat()));
    project.write("app/pyproject.toml", pyproject("", "root", ""));
    project.write("app/packages/core/pyproject.toml", pyproject(FLIT, "core", "dependencies = ['runtime']"));
    project.write("near/pyproject.toml", pyproject(HATCH, "near", ""));
    project
        .write("app/vendor/packed-1.tar.gz", Release::new("packed", "1").file("pyproject.toml", POETRY).sdist().bytes);
    project.door(&["allow", "--from", "app/uv.lock"]).success().never_says("warning");
    assert_eq!(pins(&project), "flit-core 3.9, hatchling 0.5, poetry-core 0.5");
}

#[test]
fn the_other_locks_bring_the_builds_of_their_local_entries() {
    let poetry = "[[package]]\nname = 'core'\nversion = '1'\n[package.source]\ntype = 'directory'\nurl = 'core'\n\
                  [metadata]\ncontent-hash = '0'";
    let pdm = "[metadata]\nlock_version = '4.5.0'\n[[package]]\nname = 'core'\nversion = '1'\npath = './core'";
    let pipenv = r#"{"_meta": {}, "default": {"core": {"path": "core", "editable": true}}}"#;
    let pylock = "lock-version = '1.0'\n[[packages]]\nname = 'core'\ndirectory = { path = '.', subdirectory = 'core' }";
    let (root, core) = (pyproject(POETRY, "app", ""), pyproject(FLIT, "core", ""));
    for (lock, expected) in [
        // Poetry installs its own project without a backend, and PDM does not.
        (poetry, "flit-core 3.9"),
        (pdm, "flit-core 3.9, poetry-core 0.5"),
        (pipenv, "flit-core 3.9"),
        (pylock, "flit-core 3.9"),
    ] {
        let files = [("app/lock", lock), ("app/pyproject.toml", &root), ("app/core/pyproject.toml", &core)];
        assert_eq!(quietly_pinned(&files, &["--from", "app/lock"]), expected, "{lock}");
    }
}

#[test]
fn uvs_settings_bind_the_builds_of_a_lock() {
    let lock = format!("{UV_LOCK}{}", member("app", "editable = '.'"));
    for (settings, expected) in [
        ("build-constraint-dependencies = ['flit-core<3.5']", "flit-core 3.1"),
        ("exclude-newer = '2025-01-01'", "flit-core 3.1"),
        ("exclude-newer = '2025-01-01T00:00:00Z'\nexclude-newer-package = { flit-core = false }", "flit-core 3.9"),
        ("extra-build-dependencies = { app = ['plugin'] }", "flit-core 3.9, plugin 0.5"),
        ("constraint-dependencies = ['flit-core<3.5']", "flit-core 3.9"),
    ] {
        let text = pyproject(FLIT, "app", &format!("[tool.uv]\n{settings}"));
        let files = [("uv.lock", &*lock), ("pyproject.toml", &text)];
        assert_eq!(quietly_pinned(&files, &["--from", "uv.lock"]), expected, "{settings}");
    }
    let text = pyproject(FLIT, "app", "");
    let files = [("uv.lock", &*lock), ("pyproject.toml", &text), ("uv.toml", "exclude-newer = '2025-01-01'")];
    assert_eq!(quietly_pinned(&files, &["--from", "uv.lock"]), "flit-core 3.1");
}

#[test]
fn a_lock_for_another_python_gets_a_warning() {
    let upstream = index();
    let files = [("uv.lock", "version = 1\nrequires-python = '>=3.40'")];
    allow(&upstream, &files, &["--from", "uv.lock"]).1.success().says("needs Python >=3.40");
    let (lock, text) = (format!("{UV_LOCK}{}", member("app", "editable = '.'")), pyproject(FLIT, "app", ""));
    let files = [("uv.lock", &*lock), ("pyproject.toml", &text), (".python-version", "3.40\n")];
    allow(&upstream, &files, &["--from", "uv.lock"]).1.success().says(".python-version");
}

#[test]
fn what_a_backend_asks_for_once_it_runs_is_pinned_or_named() {
    let hooks = "dependencies = ['runtime']\n[tool.hatch.build.targets.wheel.hooks.any]\ndependencies = ['plugin']";
    let (lock, text) = (format!("{UV_LOCK}{}", member("app", "directory = '.'")), pyproject(HATCH, "app", hooks));
    let files = [("uv.lock", &*lock), ("pyproject.toml", &text)];
    assert_eq!(quietly_pinned(&files, &["--from", "uv.lock"]), "hatchling 0.5, plugin 0.5");

    let upstream = index();
    let native = "[build-system]\nrequires = []\nbuild-backend = 'scikit_build_core.build'\n";
    let (project, output) = allow(&upstream, &[("pyproject.toml", &pyproject(native, "app", ""))], &["--project", "."]);
    output.success().says("pypi:cmake pypi:ninja");
    ["cmake", "ninja"].iter().for_each(|name| upstream.add_distribution(&wheel(name, "1", &[])));
    project.door(&["allow", "pypi:cmake", "pypi:ninja"]).success().never_says("warning");

    let setuptools = pyproject("[build-system]\nrequires = []\n", "app", "");
    let files = [("pyproject.toml", &*setuptools), ("setup.py", "setup(setup_requires=['plugin'])")];
    assert_eq!(quietly_pinned(&files, &["--project", "."]), "plugin 0.5");
    let files = [("pyproject.toml", &*setuptools), ("setup.py", "setup(setup_requires=find())")];
    allow(&upstream, &files, &["--project", "."]).1.success().says("setup_requires");
}

#[test]
fn a_requirements_file_brings_its_local_project_with_its_extras() {
    let metadata = "dependencies = ['runtime']\noptional-dependencies = { socks = ['socks'], lint = ['linter'] }";
    let text = pyproject(FLIT, "app", metadata);
    for (name, line) in [
        ("app/needs.txt", "-e .[socks]"),
        ("app/needs.txt", "--editable=.[Socks]"),
        ("app/needs.txt", ".[socks] ; os_name == 'posix'"),
        ("app/needs.txt", "-e file:.#egg=app[socks]"),
        ("app/needs.txt", "app[socks] @ file:../app"),
        ("app/needs.txt", "app[socks]\n-e ."),
        ("app/docs/needs.txt", "-e ..[socks]"),
        // pip starts from where it is run, which is the project and not the file's folder.
        ("app/requirements/dev.txt", "-e .[socks]"),
    ] {
        let found = quietly_pinned(&[(name, line), ("app/pyproject.toml", &text)], &["--from", name]);
        assert_eq!(found, "flit-core 3.9, runtime 0.5, socks 0.5", "{line}");
    }
    let files = [("needs.txt", ". ; os_name == 'nt'"), ("pyproject.toml", &text)];
    assert_eq!(quietly_pinned(&files, &["--from", "needs.txt"]), "");
}

#[test]
fn a_local_project_is_solved_with_the_file_and_no_stranger_stands_in_for_it() {
    let app = pyproject(FLIT, "app", "dependencies = ['lib', 'core[fast]']");
    let core = pyproject(FLIT, "core", "optional-dependencies = { fast = ['socks', 'app'] }");
    let files = [
        ("needs.txt", "-e .\n./core\naddon\n-c limits.txt"),
        ("limits.txt", "lib<2"),
        ("pyproject.toml", &app),
        ("core/pyproject.toml", &core),
    ];
    assert_eq!(quietly_pinned(&files, &["--from", "needs.txt"]), "addon 1, flit-core 3.9, lib 1.5, socks 0.5");
}

#[test]
fn a_local_wheel_or_sdist_brings_what_it_needs() {
    let upstream = index();
    let project = Project::new(&upstream);
    let built = Release::new("app", "1").requires("runtime").extra("socks", &["socks"]).wheel();
    let packed = Release::new("core", "1").requires("tester").file("pyproject.toml", FLIT).sdist();
    [&built, &packed].iter().for_each(|file| drop(project.write(&format!("vendor/{}", file.filename), &file.bytes)));
    project.write("needs.txt", format!("vendor/{}[socks]\n./vendor/{}\n", built.filename, packed.filename));
    project.door(&["allow", "--from", "needs.txt"]).success().never_says("warning");
    assert_eq!(pins(&project), "flit-core 3.9, runtime 0.5, socks 0.5, tester 0.5");
}

#[test]
fn a_local_entry_that_cannot_be_read_whole_is_named() {
    let upstream = index();
    let text = pyproject(FLIT, "app", "");
    let dynamic = "[build-system]\nrequires = []\n";
    let files = [
        ("needs.txt", "-e ./gone\n-e ./app[docs]\n./old[socks]"),
        ("app/pyproject.toml", &text),
        ("old/pyproject.toml", dynamic),
        ("old/setup.py", "raise SystemExit"),
    ];
    let output = allow(&upstream, &files, &["--from", "needs.txt"]).1.success();
    output
        .says("needs.txt:1: ./gone")
        .says("has no extra \"docs\"")
        .says("only a build would tell all that ./old needs");
}

#[test]
fn dependency_groups_are_read_and_selected() {
    let groups = "[dependency-groups]\nTest_It = ['tester', 'app[socks]']\nlint = ['linter']\n\
                  dev = [{ include-group = 'test-it' }, { include-group = 'dev' }, 'plugin; os_name == \"nt\"']";
    let text = pyproject(FLIT, "app", &format!("optional-dependencies = {{ socks = ['socks'] }}\n{groups}"));
    let upstream = index();
    let (project, output) = allow(&upstream, &[("app/pyproject.toml", &text)], &["--project", "app"]);
    output.success().says("dev, lint, test-it").says("--group");
    assert_eq!(pins(&project), "flit-core 3.9");
    project.door(&["allow", "--project", "app", "--group", "dev"]).success().never_says("warning");
    assert_eq!(pins(&project), "flit-core 3.9, socks 0.5, tester 0.5");
    assert_eq!(via(&project, "tester"), ["project:../app[group:dev]"]);
    project.door(&["allow", "--project", "app", "--group", "docs"]).exits(2).says("no group \"docs\"").says("lint");

    project.write("app/pyproject.toml", text.replace("'tester'", "'runtime'"));
    project.door(&["lock", "--check"]).exits(1).says("stale");
    project.door(&["remove", "--project", "app[group:dev]"]).success();
    assert_eq!(pins(&project), "flit-core 3.9");

    let files = [("pyproject.toml", &*text)];
    assert_eq!(quietly_pinned(&files, &["--project", ".[]"]), "flit-core 3.9");
    let files = [("pyproject.toml", "[dependency-groups]\ndev = ['linter']\n[tool.uv]\ndev-dependencies = ['tester']")];
    assert_eq!(quietly_pinned(&files, &["--project", ".[group:dev]"]), "linter 0.5, tester 0.5");
}

#[test]
fn a_project_beside_a_lock_that_is_not_allowed_gets_a_warning() {
    let (upstream, text) = (index(), pyproject(FLIT, "app", ""));
    let (project, output) = allow(&upstream, &[("pyproject.toml", &text), ("uv.lock", UV_LOCK)], &["--project", "."]);
    output.success().says("uv.lock").says("--from");
    project.door(&["allow", "--from", "uv.lock"]).success().never_says("warning");
}

#[test]
fn extras_that_setuptools_reads_from_files_are_read() {
    let dynamic = "dynamic = ['optional-dependencies']\n[tool.setuptools.dynamic.optional-dependencies]\n\
                   socks = { file = 'socks.txt' }";
    let files = [("pyproject.toml", &*pyproject(FLIT, "app", dynamic)), ("socks.txt", "socks\n")];
    assert_eq!(quietly_pinned(&files, &["--project", ".[socks]"]), "flit-core 3.9, socks 0.5");
}

#[test]
fn a_project_is_pinned_as_uv_reads_it_and_as_pip_does() {
    for (needs, settings, expected) in [
        ("'lib'", "constraint-dependencies = ['lib<2']", "lib 1.5"),
        ("'lib'", "exclude-newer = '2025-01-01'", "lib 1.5"),
        ("'lib'", "resolution = 'lowest'", "lib 1.0"),
        ("'strict'", "override-dependencies = ['lib>=2']", "lib 1.0, lib 2.0, linter 0.5, strict 1"),
        ("'strict', 'lib>=2'", "override-dependencies = ['lib>=2']", "lib 2.0, linter 0.5, strict 1"),
        ("'strict', 'lib>=2'", "exclude-dependencies = ['lib']", "linter 0.5, strict 1"),
        ("'strict', 'lib>=2'", "dependency-metadata = [{ name = 'strict', requires-dist = [] }]", "lib 2.0, strict 1"),
    ] {
        let rest = format!("dependencies = [{needs}]\n[tool.uv]\n{settings}");
        let text = pyproject(&FLIT.replace("'flit-core<4'", ""), "app", &rest);
        assert_eq!(quietly_pinned(&[("pyproject.toml", &text)], &["--project", "."]), expected, "{settings}");
    }
    let text = pyproject(FLIT, "app", "[tool.uv]\nfind-links = ['wheels']");
    allow(&index(), &[("pyproject.toml", &text)], &["--project", "."]).1.success().says("find-links");
}

#[test]
fn uvs_sources_lead_to_members_and_never_to_strangers() {
    let root = "[tool.uv.workspace]\nmembers = ['packages/*']\n[tool.uv.sources]\ncore = { workspace = true }";
    let sources = "dependencies = ['core[fast]', 'tool']\n[tool.uv.sources]\ntool = { git = 'https://git.example/t' }";
    let core = pyproject(HATCH, "core", "optional-dependencies = { fast = ['socks'] }");
    let files = [
        ("pyproject.toml", root),
        ("packages/app/pyproject.toml", &pyproject(FLIT, "app", sources)),
        ("packages/the core/pyproject.toml", &core),
    ];
    let upstream = index();
    let (project, output) = allow(&upstream, &files, &["--project", "packages/app"]);
    output.success().says("comes from a repository").says("pip would ask an index for core");
    assert_eq!(pins(&project), "editables 0.5, flit-core 3.9, hatchling 0.5, socks 0.5");
    assert_eq!(upstream.hits("/simple/core/") + upstream.hits("/simple/tool/"), 0);
}

#[test]
fn a_dependency_comes_from_the_index_that_its_project_names() {
    let (public, private) = (index(), with_files(&[wheel("lib", "1.0+cpu", &[])]));
    let url = private.url("/simple/");
    let uv = format!(
        "dependencies = ['lib', 'runtime']\n[tool.uv.sources]\nlib = {{ index = 'own' }}\n\
         [[tool.uv.index]]\nname = 'own'\nurl = '{url}'\nexplicit = true"
    );
    let poetry = format!(
        "{FLIT}[tool.poetry.dependencies]\nruntime = '*'\nlib = {{ version = '*', source = 'own' }}\n\
         [[tool.poetry.source]]\nname = 'own'\nurl = '{url}'\npriority = 'explicit'"
    );
    for text in [pyproject(FLIT, "app", &uv), poetry] {
        let (project, output) = allow(&public, &[("pyproject.toml", &text)], &["--project", "."]);
        output.success().says("that door.toml lacks");
        project.configure(&format!("[upstream.pypi.own]\nurl = '{url}'"));
        project.door(&["lock", "--upgrade"]).success();
        assert_eq!(pins(&project), "flit-core 3.9, lib 1.0+cpu, runtime 0.5");
    }
}

#[test]
fn poetrys_own_tables_are_read() {
    let text = format!(
        "{POETRY}[tool.poetry]\nname = 'app'\n[tool.poetry.dependencies]\npython = '^3.9'\nlib = '^1.0'\n\
         socks = {{ version = '*', optional = true }}\nlinter = {{ version = '*', optional = true }}\n\
         plugin = [{{ version = '0.5', platform = 'win32' }}, {{ version = '0.4', python = '<3.9' }}]\n\
         core = {{ path = 'core' }}\n[tool.poetry.extras]\nnet = ['Socks']\n\
         [tool.poetry.group.test.dependencies]\ntester = '~0.5 || 2.*'"
    );
    let files = [("pyproject.toml", &*text), ("core/pyproject.toml", &pyproject(FLIT, "core", ""))];
    assert_eq!(
        quietly_pinned(&files, &["--project", ".[net,group:test]"]),
        "flit-core 3.9, lib 1.5, poetry-core 0.5, socks 0.5, tester 0.5"
    );
}

#[test]
fn a_lock_of_the_first_release_is_stale_only_if_it_lacks_what_its_inputs_ask() {
    let fixture = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/lockfiles/first-release");
    let upstream = Upstream::start();
    // The first release passed over each of these changes.
    for (changed, old, new, is_stale) in [
        ("app/needs.txt", "", "", false),
        ("app/needs.txt", "[socks]", "[lint]", true),
        ("app/needs.txt", "--only-binary :all:", "--no-binary runtime", true),
        ("app/uv.lock", "wheels = [", "wheels = [{ url = 'hashed-1-py3-none-win32.whl' },", false),
        ("app/uv.lock", "wheels = [", "wheels = [{ url = 'hashed-1-py3-none-linux_x86_64.whl' },", true),
        ("app/pyproject.toml", "[project]", "[tool.uv]\nconstraint-dependencies = ['runtime<2']\n[project]", false),
        ("app/pyproject.toml", "[project]", "[tool.uv]\nconstraint-dependencies = ['runtime<1']\n[project]", true),
    ] {
        let project = Project::new(&upstream);
        for path in [LIST, LOCK, "app/needs.txt", "app/uv.lock", "app/pyproject.toml"] {
            let text = std::fs::read_to_string(fixture.join(path)).unwrap();
            project.write(path, if path == changed { text.replacen(old, new, 1) } else { text });
        }
        let text = project.door(&["lock", "--check"]).text();
        assert!(text.starts_with("default is"), "{text}");
        assert_eq!(text.contains("what it asks of pypi has changed"), is_stale, "{new}: {text}");
    }
}

#[test]
fn a_release_must_take_the_version_of_a_local_project() {
    let upstream = index();
    upstream.add_distribution(&wheel("addon", "2", &["app>=2"]));
    upstream.add_distribution(&Release::new("plugin", "2").extra("new", &["app>=2"]).wheel());
    let project = |needs: &str| pyproject(FLIT, "app", &format!("dependencies = [{needs}]"));
    let run = |text: &str| allow(&upstream, &[("pyproject.toml", text)], &["--project", "."]);
    let (locked, output) = run(&project("'addon', 'plugin'"));
    output.success().never_says("warning");
    assert_eq!(pins(&locked), "addon 1, flit-core 3.9, plugin 2");
    locked.write("pyproject.toml", project("'addon', 'plugin'").replace("version = '1'", "version = '2'"));
    locked.door(&["lock", "--check"]).exits(1).says("stale");

    run(&project("'addon>=2'")).1.exits(1).says("it needs app>=2, and the local one is 1");
    run(&project("'plugin[new]>=2'")).1.exits(1).says("it needs app>=2, and the local one is 1");
    run(&project("'app>=2'")).1.success().says("it needs app>=2, and the local one is 1");
    let dynamic = |needs| project(needs).replace("version = '1'", "dynamic = ['version']");
    run(&dynamic("'addon'")).1.success().says("only a build would tell the local app's version");
    run(&dynamic("'addon<2'")).1.success().never_says("warning");
    assert_eq!(upstream.hits("/simple/app/"), 0);
}

#[test]
fn a_setuptools_project_has_the_name_and_version_that_it_states() {
    let options = "[options]\ninstall_requires = addon\n[options.extras_require]\nnet = socks\nall = app[net]\n";
    for (metadata, setup_py) in [
        ("name = App\nversion = 1", "setup()"),
        ("", "setup(ext_modules=[Extension(name='x')], url='a#(',  # it's\n  name = \"app\", version='1'\n)"),
    ] {
        let upstream = index();
        upstream.add_distribution(&wheel("addon", "2", &["app>=2"]));
        let setup_cfg = format!("[metadata]\n{metadata}\n{options}");
        let files =
            [("pyproject.toml", "[build-system]\nrequires = []"), ("setup.cfg", &setup_cfg), ("setup.py", setup_py)];
        let (project, output) = allow(&upstream, &files, &["--project", ".[all]"]);
        output.success().never_says("warning");
        assert_eq!(pins(&project), "addon 1, socks 0.5", "{setup_py}");
        assert_eq!(upstream.hits("/simple/app/"), 0);
    }
}

#[test]
fn a_project_cannot_have_a_file_outside_its_folder_read() {
    let upstream = index();
    let project = Project::new(&upstream);
    let secret = project.write("token.txt", "secret0123\n");
    project.write("app/includes.txt", "-r ../token.txt");
    std::os::unix::fs::symlink(&secret, project.path("app/link.txt")).unwrap();
    for path in [secret.to_str().unwrap(), "../token.txt", "link.txt", "includes.txt"] {
        let dynamic = format!("dynamic = ['dependencies']\n[tool.setuptools.dynamic]\ndependencies.file = ['{path}']");
        project.write("app/pyproject.toml", pyproject(FLIT, "app", &dynamic));
        project.door(&["allow", "--project", "app"]).exits(2).says("outside the project's folder");
    }
    project.write("app/pyproject.toml", FLIT);
    project.write("app/setup.cfg", "[options]\ninstall_requires = file: ../token.txt");
    project.door(&["allow", "--project", "app"]).success().says("only a build would tell");
    assert_eq!(upstream.hits("/simple/secret0123/"), 0);
}

#[test]
fn the_indexes_in_uv_toml_are_followed() {
    let (public, private) = (index(), with_files(&[wheel("lib", "1.0+cpu", &[])]));
    let (url, text) =
        (private.url("/simple/"), pyproject("[build-system]\nrequires = []\n", "app", "dependencies = ['lib']"));
    for settings in
        [format!("[[index]]\nurl = '{url}'"), format!("index-url = '{url}'"), format!("extra-index-url = ['{url}']")]
    {
        for (file, arguments) in
            [(("pyproject.toml", &*text), ["--project", "."]), (("r.txt", "lib"), ["--from", "r.txt"])]
        {
            let (project, output) = allow(&public, &[file, ("uv.toml", &settings)], &arguments);
            output.success().says("that door.toml lacks").says("only in proxy mode");
            project.configure(&format!("[upstream.pypi.own]\nurl = '{url}'"));
            project.door(&["lock", "--upgrade"]).success();
            assert_eq!(pins(&project), "lib 1.0+cpu", "{settings}");
        }
    }
}

#[test]
fn uvs_settings_bind_a_requirements_file_that_installs_no_project() {
    let limit = "constraint-dependencies = ['lib<2']";
    for settings in [("app/pyproject.toml", &*format!("[tool.uv]\n{limit}")), ("app/uv.toml", limit)] {
        for name in ["app/needs.txt", "app/requirements/dev.txt"] {
            assert_eq!(quietly_pinned(&[(name, "lib"), settings], &["--from", name]), "lib 1.5", "{name}");
        }
    }
    let files = [("needs.txt", "lib"), ("pyproject.toml", "[tool")];
    allow(&index(), &files, &["--from", "needs.txt"]).1.success().says("not all the settings beside it");
}
