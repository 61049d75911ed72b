//! Sdists and projects, which need things to build.

use super::*;

const HATCH: &str = "[build-system]\nrequires = ['hatchling']\nbuild-backend = 'hatchling.build'\n";

fn backends() -> Upstream {
    let names = ["editables", "wheel", "runtime", "tester", "linter"];
    let upstream = with_files(&names.map(|name| wheel(name, "0.5", &[])));
    for file in [
        wheel("hatchling", "1", &["lib>=2"]),
        wheel("lib", "1", &[]),
        wheel("lib", "2", &[]),
        wheel("setuptools", "80", &[]),
    ] {
        upstream.add_distribution(&file);
    }
    upstream
}

#[test]
fn build_requirements_are_solved_apart_and_only_once_the_sdist_is_approved() {
    let (upstream, rules) = (backends(), "[pypi]\nsrc = '*'\n");
    let sdist = Release::new("src", "1").requires("lib<2").file("pyproject.toml", HATCH).sdist();
    upstream.add_distribution(&sdist);
    let project = unlocked(&upstream, rules);
    project.door(&["lock"]).success().says("Blocked until approved").says("src-1.tar.gz");
    assert_eq!(pins(&project), "lib 1, src 1");
    project.door(&["lock", "--check"]).exits(1).says("door approve --pending");

    project.allowlist("default", &format!("{rules}{}", approval("pypi:src==1", &sdist.sha256())));
    project.door(&["lock", "--check"]).exits(1).says("stale");
    project.door(&["lock"]).success().never_says("Blocked");
    assert_eq!(pins(&project), "hatchling 1, lib 1, lib 2, src 1");
    assert_eq!(via(&project, "hatchling"), ["build:pypi:src==1"]);
    project.door(&["lock", "--check"]).success();
}

#[test]
fn an_sdist_without_static_metadata_is_pinned_with_a_warning_and_its_rule_may_say_more() {
    let upstream = backends();
    let old = Release::new("old", "1").file("PKG-INFO", "Metadata-Version: 1.1\nName: old\nVersion: 1\n");
    upstream.add_distribution(&old.file("setup.py", "raise SystemExit").sdist());
    let project = unlocked(&upstream, "scripts = 'allow'\n[pypi]\nold = '*'");
    project.door(&["lock"]).success().says("without static metadata");
    assert_eq!(pins(&project), "old 1, setuptools 80, wheel 0.5");
    project.allowlist(
        "default",
        "scripts = 'allow'\n[pypi]\nold = { requires = ['runtime'], build_requires = ['lib<2'] }",
    );
    project.door(&["lock"]).success().never_says("warning");
    assert_eq!(pins(&project), "lib 1, old 1, runtime 0.5, setuptools 80, wheel 0.5");
}

#[test]
fn a_project_gets_what_an_editable_install_needs() {
    let metadata = "[project]\nname = 'My_App'\ndependencies = ['runtime', 'gone; os_name == \"nt\"']\n\
                    [project.optional-dependencies]\ntest = ['tester']\ndev = ['my-app[test]']\nlint = ['linter']\n";
    let upstream = backends();
    let project = Project::new(&upstream);
    project.write("repo/pyproject.toml", format!("{HATCH}{metadata}"));
    project.door(&["allow", "--project", "repo"]).success();
    assert_eq!(pins(&project), "editables 0.5, hatchling 1, lib 2, runtime 0.5");
    assert_eq!(via(&project, "editables"), ["project:../repo"]);
    project.door(&["allow", "--project", "repo[dev]"]).success().says("+ pypi:tester==0.5").never_says("linter");
    project.door(&["allow", "--project", "repo[docs]"]).exits(2).says("no extra \"docs\"");

    project.write("repo/pyproject.toml", format!("# A comment\n{HATCH}{metadata}[tool.other]\nkey = 1"));
    project.door(&["lock", "--check"]).success();
    project.write("repo/pyproject.toml", format!("{HATCH}{}", metadata.replace("'runtime'", "'runtime>=>'")));
    project.door(&["lock"]).exits(2).says("pyproject.toml:6").says("PEP 508");
}

#[test]
fn dynamic_dependencies_are_read_from_files_or_else_said_to_be_unknown() {
    let upstream = backends();
    let project = Project::new(&upstream);
    let dynamic = "[project]\nname = 'a'\ndynamic = ['dependencies']\n[tool.setuptools.dynamic]\ndependencies = { file = ['needs.txt'] }";
    project.write("a/pyproject.toml", dynamic);
    project.write("a/needs.txt", "runtime\n");
    project.door(&["allow", "--project", "a"]).success().says("+ pypi:runtime").never_says("warning");
    project.write("a/needs.txt", "runtime\ntool @ git+https://git.example/tool\n");
    project.door(&["lock"]).success().says("needs.txt:2").says("comes from a repository");
    project.write("b/setup.py", "raise SystemExit");
    project.door(&["allow", "--project", "b"]).success().says("only a build would tell all that ../b needs");
    project.write("c/README", "");
    project.door(&["allow", "--project", "c"]).exits(2).says("no pyproject.toml");
}
