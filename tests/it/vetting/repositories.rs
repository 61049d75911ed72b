//! What waits in a git repository, and what one may cost.

use std::fs;

use super::{LOCK, approve, blocked, edit, is_served};
use crate::support::{Project, Repository, Upstream, sha256};

const DATE: &str = "2024-01-01T00:00:00Z";
const APP: &str = "git:forge.example/o/app";
const PACK: &str = "/git/forge.example/o/app/git-upload-pack";
const WRAPPER: (&str, &str) = (".cargo/config.toml", "[build]\nrustc-wrapper = \"./w\"\n");

fn with_forge() -> (Project, Upstream) {
    let upstream = Upstream::start();
    let project = Project::new(&upstream);
    Repository::configure(&project, &upstream);
    (project, upstream)
}

/// As earlier releases wrote it, where the only file that they read is an empty `Cargo.toml`.
fn first_summary(repository: &Repository) -> String {
    let files = r#"{"Cargo.toml":"","earlier/e69de29bb2d1d6434b8b29ae775ad8c2e48c5391/Cargo.toml":""}"#;
    format!(r#"{{"version":1,"commits":["{}"],"files":{files}}}"#, repository.commit)
}

fn line_of(lock: &str, key: &str) -> String {
    lock.lines().find(|line| line.starts_with(&format!("{key} = "))).unwrap_or_else(|| panic!("{lock}")).to_owned()
}

#[test]
fn whatever_an_installer_would_run_waits_in_any_commit() {
    let cases = [
        (true, ("package.json", r#"{"dependencies": {"d": "file:d.tgz"}}"#)),
        (true, ("a/package.json", r#"{"scripts": {"preprepare": "a"}}"#)),
        (true, (".npmrc", "git=./g")),
        (true, WRAPPER),
        (true, ("a/.cargo/config", "[build]\nrustc = \"./w\"\n")),
        (true, (".cargo", "-> settings")),
        (true, ("rust-toolchain.toml", "[toolchain]\npath = \"/proc/self/cwd/t\"\n")),
        (true, ("Cargo.toml", "[lints.rust.unexpected_cfgs]\ncheck-cfg = [\"@args\"]\n")),
        (true, ("Cargo.toml", "cargo-features = [\"metabuild\"]\n")),
        (true, ("Cargo.toml", "[dependencies]\nb = { git = \"file:///a/data\" }\n")),
        (true, ("Cargo.toml", "lib = [\"a\", [\"proc-macro\"]]\n")),
        (true, ("Cargo.toml", "[[bin]]\nname = \"a\"\npath = \"./--target=t.json\"\n")),
        (true, ("Cargo.toml", "[package]\n'$__toml_private_datetime' = '1979-05-27'\nbuild = 'b.rs'\n")),
        (true, ("rust-toolchain.toml", "[toolchain]\n'$__toml_private_datetime' = '1979-05-27'\npath = '/t'\n")),
        (true, ("src/bin/@args.rs", "")),
        (true, ("src/bin/@args/main.rs", "")),
        (true, ("rust-toolchain.toml", "toolchain = [\"stable\", \"/proc/self/cwd/t\"]\n")),
        (true, ("rust-toolchain", "/proc/self/cwd/t\n")),
        (true, ("Cargo.toml", "[package]\ndescription = \"$Id: $\"\n")),
        (true, (".gitattributes", "Cargo.toml working-tree-encoding=UTF-7\n")),
        (true, ("dist/a-1.tar.gz", "")),
        (true, ("a-1-py3-none-any.whl", "")),
        (true, (".hidden/.a-1.zip", "-> README")),
        (true, ("a/yarn.json", "{}")),
        (true, (".yarn-metadata.json", "{}")),
        (true, ("Cargo.toml", "[dependencies]\nb.path = \"/venv/b\"\n")),
        (true, ("a/Cargo.toml", "[patch.c]\nb.path = \"../../b\"\n")),
        (true, ("Cargo.toml", "[dependencies]\nb.path = 'a\\b/../../b'\n")),
        (true, ("Cargo.toml", "target.a = [{}, {}, {}, {}, {}]\n")),
        (true, ("Cargo.toml", "[package]\nworkspace = \"..\"\n")),
        (false, ("a/Cargo.toml", "[package]\nworkspace = \"..\"\n[dependencies]\nb.path = \"../b\"\n")),
        (true, ("pnpm-workspace.yaml", "pnpmfile: x.cjs")),
        (true, ("uv.toml", "[pip]\npython = './py'")),
        (true, (".python-version", "./py\n")),
        (true, (".venv/pyvenv.cfg", "")),
        (false, (".python-version", "# ours\n3.12.1\n")),
        (false, ("notes.gz", "")),
        (false, ("rust-toolchain.toml", "[toolchain]\nchannel = \"1.80\"\n")),
        (false, ("rust-toolchain", "nightly-2024-01-01\n")),
        (false, (".gitattributes", "* text=auto\n")),
        (false, ("Cargo.toml", "[package]\nname = \"a\"\n")),
        (false, ("a.cargo/config.toml", "")),
    ];
    for (waits, file) in cases {
        let (project, upstream) = with_forge();
        let now = Repository::new("now", &[file], DATE);
        let earlier = Repository::of_trees("earlier", DATE, |git| vec![git.tree(&[file]), git.tree(&[("README", "")])]);
        [&now, &earlier].iter().for_each(|repository| repository.publish(&upstream));
        project
            .allowlist("default", "[git]\n\"forge.example/o/now\" = \"HEAD\"\n\"forge.example/o/earlier\" = \"HEAD\"");
        let waiting = blocked(&project);
        assert_eq!([now, earlier].map(|it| waiting.contains_key(&it.commit)), [waits; 2], "{file:?}");
    }
}

#[test]
fn a_summary_of_an_earlier_edition_is_made_again_and_served_until_its_list_is_locked_anew() {
    is_served_until_locked_anew(WRAPPER, "rustc-wrapper");
    is_served_until_locked_anew(("a-1.tar.gz", ""), "a-1.tar.gz");
}

fn is_served_until_locked_anew(file: (&str, &str), shown: &str) {
    let (project, upstream) = with_forge();
    let repository = Repository::new("app", &[("Cargo.toml", ""), file], DATE);
    repository.publish(&upstream);
    project.door(&["allow", APP]).success();
    let summary = first_summary(&repository);
    let (lock, digest) = (project.read(LOCK), sha256(summary.as_bytes()));
    let blob = format!("blob = {{ sha256 = \"{digest}\", size = {} }}", summary.len());
    edit(&project, LOCK, &line_of(&lock, "blob"), &blob);
    edit(&project, LOCK, &line_of(&lock, "findings"), "");
    fs::remove_dir_all(project.path(".door/store")).unwrap();
    project.door(&["fetch"]).success();
    assert_eq!(fs::read_to_string(project.stored(&digest).unwrap()).unwrap(), summary);
    project.serve().client().request("POST", PACK, b"0009done\n").expect(200);

    edit(&project, LOCK, &line_of(&lock, "pins"), "");
    project.door(&["lock"]).success();
    assert_eq!(project.read(LOCK), lock);
    assert!(!is_served(&project, APP));
    approve(&project, &[APP, "--reason", "read"]).success().says(shown);
}

#[test]
fn harmless_settings_leave_a_summarys_digest_as_it_was() {
    let (project, upstream) = with_forge();
    let files = [("Cargo.toml", ""), ("rust-toolchain", "stable"), (".gitattributes", "* text")];
    let repository = Repository::new("app", &files, DATE);
    repository.publish(&upstream);
    project.door(&["allow", APP]).success();
    assert!(project.read(LOCK).contains(&sha256(first_summary(&repository).as_bytes())));
}

#[test]
fn an_archive_leaves_the_digest_of_a_summary_that_waits_anyway() {
    let (project, upstream) = with_forge();
    let repository = Repository::new("app", &[("setup.py", ""), ("data.zip", "")], DATE);
    repository.publish(&upstream);
    project.door(&["allow", APP]).success();
    let summary = format!(r#"{{"version":1,"commits":["{}"],"files":{{"setup.py":""}}}}"#, repository.commit);
    assert!(project.read(LOCK).contains(&sha256(summary.as_bytes())));
}

#[test]
fn a_lock_with_another_commits_pack_fails_its_check_and_is_mended() {
    let (project, upstream) = with_forge();
    Repository::new("app", &[("README", "")], DATE).publish(&upstream);
    Repository::new("other", &[("setup.py", "")], DATE).publish(&upstream);
    project.door(&["allow", APP]).success();
    project.door(&["allow", "git:forge.example/o/other", "--list", "other"]).success();
    let lock = project.read(LOCK);
    edit(&project, LOCK, &line_of(&lock, "parts"), &line_of(&project.read("allowlists/other.lock"), "parts"));
    project.door(&["lock", "--check"]).exits(1).says("its lock was edited");
    project.door(&["lock"]).success();
    assert_eq!(project.read(LOCK), lock);
}

/// Long names reach a limit with few entries, and so with little work.
fn refuses_nested_trees(depth: usize, text: &str, why: &str) {
    let (project, upstream) = with_forge();
    let names = Vec::from_iter((0..10).map(|digit| digit.to_string().repeat(250)));
    let repository =
        Repository::of_trees("app", DATE, |git| vec![git.nest(git.tree(&[("package.json", text)]), &names, depth)]);
    repository.publish(&upstream);
    project.door(&["allow", APP]).exits(1).says(why);
    assert!(!project.path(LOCK).exists());
}

#[test]
#[cfg(target_os = "linux")]
fn git_is_refused_far_more_memory_than_the_pack_could_need() {
    let (project, upstream) = with_forge();
    let mut repository = Repository::new("app", &[("README", "")], DATE);
    // The header of a tree of 2 GiB, for which git makes room before it reads on.
    repository.pack = [&b"PACK\0\0\0\x02\0\0\0\x01\xa0\x80\x80\x80\x40"[..], &[0; 64]].concat();
    repository.publish(&upstream);
    project.door(&["allow", APP]).exits(1).says("the limit on git's memory");
}

#[test]
fn trees_that_multiply_in_the_pinned_commit_meet_the_limit_on_output() {
    refuses_nested_trees(12, "{}", "over the limit of 256 MiB");
}

#[test]
fn one_build_file_under_many_paths_meets_the_limit_on_the_summary() {
    refuses_nested_trees(2, &" ".repeat(1 << 20), "over the limit of 64 MiB");
}

#[test]
fn the_next_command_removes_the_repository_of_a_killed_fetch() {
    let (project, _upstream) = with_forge();
    project.allowlist("default", "");
    project.door(&["lock"]).success();
    let pack = project.write(".door/cache/git/.tmpAbCdEf/objects/pack/tmp_pack", "half");
    project.door(&["store", "gc"]).success();
    assert!(!pack.exists());
}
