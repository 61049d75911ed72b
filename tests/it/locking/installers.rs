//! What an input tells its installer about files, releases and indexes.

use super::*;
use crate::support::sha256;

const X86: &str = "py3-none-manylinux2014_x86_64";
const ARM: &str = "py3-none-manylinux2014_aarch64";
const BUILD: &str = "[build-system]\nrequires = ['backend']\n";

/// A release's entry in a uv.lock. A file without `true` has no hash.
fn uv_package(index: &str, files: &[(&Distribution, bool)]) -> String {
    let wheels = files.iter().map(|(file, hashed)| {
        let hash = if *hashed { format!(", hash = 'sha256:{}'", file.sha256()) } else { String::new() };
        format!("{{ url = 'https://files.example/{}'{hash} }},", file.filename.replace('+', "%2B"))
    });
    let (first, wheels) = (files[0].0, wheels.collect::<String>());
    let (name, version) = (&first.project, &first.version);
    format!("[[package]]\nname = '{name}'\nversion = '{version}'\nsource.registry = '{index}'\nwheels = [{wheels}]\n")
}

fn uv_lock(packages: &str) -> String {
    format!("version = 1\nrequires-python = '>=3.10'\n{packages}")
}

fn hashed(requirement: &str, files: &[&Distribution]) -> String {
    files.iter().fold(requirement.to_owned(), |line, file| format!("{line} --hash=sha256:{}", file.sha256()))
}

fn allow(project: &Project, text: &str) -> Output {
    project.write("input", text);
    project.door(&["allow", "--from", "input"])
}

/// A project whose door answers for the hosts in the locks that are made here.
fn aliased(upstream: &Upstream) -> Project {
    let project = Project::new(upstream);
    project.configure("[upstream.pypi.default]\naliases = ['index.example', 'files.example']");
    project
}

fn driver() -> (Upstream, [Distribution; 2]) {
    let release = Release::new("driver", "1.0").file("pyproject.toml", BUILD);
    let backend = Release::new("backend", "1").file("pyproject.toml", "[build-system]\nrequires = []\n");
    let own = [release.wheel(), release.sdist()];
    let others = [wheel("driver", "1.1", &[]), wheel("user", "1", &["driver"]), backend.wheel(), backend.sdist()];
    (with_files(&[&own[..], &others].concat()), own)
}

#[test]
fn no_binary_pins_the_sdist_which_waits_for_approval() {
    let (upstream, [_, sdist]) = driver();
    let project = Project::new(&upstream);
    allow(&project, "--no-binary driver\ndriver==1.0\n").success().never_says("warning").says("Blocked until approved");
    assert_eq!(files(&project), ["driver-1.0.tar.gz"]);
    project.write(LIST, project.read(LIST) + &approval("pypi:driver==1.0", &sdist.sha256()));
    project.door(&["lock"]).success().never_says("Blocked");
    assert_eq!(files(&project), ["backend-1-py3-none-any.whl", "driver-1.0.tar.gz"]);

    // It binds builds too.
    project.write("input", "--no-binary :all:\ndriver==1.0\n");
    project.door(&["lock", "--check"]).exits(1).says("stale");
    project.door(&["lock"]).success();
    assert_eq!(files(&project), ["backend-1.tar.gz", "driver-1.0.tar.gz"]);
}

#[test]
fn the_format_options_choose_files_and_versions_as_in_pip() {
    let (upstream, [built, sdist]) = driver();
    let both = hashed("driver==1.0", &[&built, &sdist]);
    for (text, expected) in [
        ("user\n--no-binary=Driver", "driver-1.0.tar.gz user-1-py3-none-any.whl"),
        ("driver --no-bin driver", "driver-1.0.tar.gz"),
        ("--no-binary :all:\n--only-binary user\nuser", "driver-1.0.tar.gz user-1-py3-none-any.whl"),
        ("--no-binary driver\n--only-binary :all:\ndriver", "driver-1.1-py3-none-any.whl"),
        ("--no-binary driver,:none:\ndriver", "driver-1.1-py3-none-any.whl"),
        (&format!("--no-binary driver\n{both}"), "driver-1.0.tar.gz"),
    ] {
        let project = Project::new(&upstream);
        allow(&project, text).success().never_says("warning");
        assert_eq!(files(&project).join(" "), expected, "{text}");
    }
    allow(&Project::new(&upstream), "--no-binary user\nuser").exits(1).says("--no-binary user");

    let upstream = with_files(&[wheel("lib", "1", &[]), Release::new("lib", "2").sdist()]);
    let project = Project::new(&upstream);
    allow(&project, "--only-binary :all:\nlib").success();
    assert_eq!(pins(&project), "lib 1");
}

#[test]
fn the_settings_beside_a_lock_choose_its_files() {
    let (upstream, [built, sdist]) = driver();
    let uv = uv_package("https://index.example/simple", &[(&built, true)]);
    let uv = uv_lock(&format!("{uv}sdist = {{ hash = 'sha256:{}' }}", sdist.sha256()));
    let listed = [&built, &sdist].map(|file| format!("{{ hash = 'sha256:{}' }}", file.sha256())).join(",");
    let other = format!("[[package]]\nname = 'driver'\nversion = '1.0'\nfiles = [{listed}]\n[metadata]\n");
    for (lock, name, settings) in [
        (uv, "pyproject.toml", "[tool.uv]\nno-binary-package = ['driver']"),
        (format!("{other}content-hash = '0'"), "poetry.toml", "[installer]\nno-binary = ['driver']"),
        (format!("{other}lock_version = '4'"), "pyproject.toml", "[tool.pdm.resolution]\nno-binary = 'driver'"),
    ] {
        let project = Project::new(&upstream);
        project.write(name, settings);
        allow(&project, &lock).success();
        assert_eq!(files(&project), ["driver-1.0.tar.gz"], "{settings}");
    }
}

#[test]
fn the_release_options_take_or_bar_prereleases() {
    let upstream = with_files(&[wheel("lib", "1", &[]), wheel("lib", "2rc1", &[]), wheel("user", "1", &["lib"])]);
    for (options, expected) in [
        ("", "lib 1"),
        ("--pre", "lib 2rc1"),
        ("--all-releases lib", "lib 2rc1"),
        ("--all-releases :all:\n--only-final lib", "lib 1"),
    ] {
        let project = Project::new(&upstream);
        allow(&project, &format!("{options}\nuser")).success();
        assert_eq!(pins(&project), format!("{expected}, user 1"), "{options}");
    }
}

#[test]
fn constraints_are_read_as_pip_reads_them() {
    let (upstream, [built, sdist]) = driver();
    for (limits, line, expected) in [
        ("-r more.txt".to_owned(), String::new(), "backend-1-py3-none-any.whl"),
        (hashed("driver==1.0", &[&sdist]), "driver".into(), "driver-1.0.tar.gz"),
        ("driver==1.0".into(), hashed("driver", &[&built]), "driver-1.0-py3-none-any.whl"),
    ] {
        let project = Project::new(&upstream);
        project.write("more.txt", "backend");
        project.write("the limits.txt", &limits);
        allow(&project, &format!("-c the\\ limits.txt\n{line}")).success().never_says("warning");
        assert_eq!(files(&project), [expected], "{limits}");
    }
}

#[test]
fn an_option_that_is_passed_over_or_leads_past_the_door_is_named() {
    let (upstream, _) = driver();
    for (text, expected) in [
        ("--no-index", "input:1: with --no-index"),
        ("-f ./wheels", "input:1: door does not look in ./wheels"),
        ("-i ./simple", "input:1: door does not look in ./simple"),
        ("driver -r gone.txt", "input:1: pip ignores --requirement"),
        (&format!("-i {}\ndriver", upstream.url("/simple/")), "only in proxy mode"),
    ] {
        allow(&Project::new(&upstream), text).success().says(expected);
    }
}

#[test]
fn a_wheel_without_a_hash_is_pinned_as_downloaded_with_a_warning() {
    let [x86, arm, unlisted] = [X86, ARM, "py3-none-any"].map(|tag| Release::new("fast", "1").wheel_for(tag));
    let upstream = with_files(&[x86.clone(), arm.clone(), unlisted]);
    let pylock = format!(
        "lock-version = '1.0'\n[[packages]]\nname = 'fast'\nversion = '1'\nwheels = [\
         {{ name = '{}', hashes.sha256 = '{}' }}, {{ name = '{}', hashes.md5 = '0' }}]",
        x86.filename,
        x86.sha256(),
        arm.filename
    );
    for lock in [uv_lock(&uv_package("https://index.example/simple", &[(&x86, true), (&arm, false)])), pylock] {
        let project = unlocked(&upstream, "platforms = ['linux/amd64', 'linux/arm64']");
        allow(&project, &lock).success().says(&format!("no SHA-256 for {}", arm.filename)).says("as downloaded");
        assert_eq!(files(&project), [&*arm.filename, &x86.filename]);
        allow(&aliased(&upstream), &lock).success().never_says("warning");
    }
}

#[test]
fn a_listed_platform_without_a_file_gets_a_warning() {
    let x86 = Release::new("fast", "1").wheel_for(X86);
    let upstream = with_files(std::slice::from_ref(&x86));
    let project = unlocked(&upstream, "python = '3.12'\nplatforms = ['linux/amd64', 'linux/arm64']");
    allow(&project, &hashed("fast==1", &[&x86])).success().says("has no file for Python 3.12 on linux/arm64");
}

#[test]
fn a_mirror_may_lack_the_wheels_of_other_platforms() {
    let [linux, windows] = [X86, "py3-none-win_amd64"].map(|tag| Release::new("fast", "1").wheel_for(tag));
    let uv = uv_lock(&uv_package("https://index.example/simple", &[(&linux, true), (&windows, true)]));
    let swapped = Release::new("fast", "1").file("other.py", "").wheel_for(X86);
    let (mirror, changed) = (with_files(std::slice::from_ref(&linux)), with_files(&[swapped, windows.clone()]));
    for lock in [&uv, &hashed("fast==1", &[&linux, &windows])] {
        let project = aliased(&mirror);
        allow(&project, lock).success().never_says("warning");
        assert_eq!(files(&project), [&*linux.filename]);
        allow(&Project::new(&changed), lock).exits(1).says("tampered");
    }
    let project = unlocked(&mirror, "platforms = ['linux/amd64', 'windows/amd64']");
    allow(&project, &uv).exits(1).says(&format!("lacks {}", windows.filename)).never_says("tampered");
    let strange = format!("fast==1 --hash=sha256:{}", sha256("other"));
    allow(&Project::new(&mirror), &strange).exits(1).says("tampered");
}

#[test]
fn a_name_from_two_indexes_gets_the_way_out() {
    let [plain, cpu, gpu] = ["2.5", "2.5+cpu", "2.5+gpu"].map(|version| wheel("torch", version, &[]));
    let [public, for_cpu, for_gpu] = [&plain, &cpu, &gpu].map(|file| with_files(std::slice::from_ref(file)));
    let entry = |upstream: &Upstream, file| uv_package(&upstream.url("/simple"), &[(file, true)]);
    let start = || {
        let project = Project::new(&public);
        for (key, upstream) in [("cpu", &for_cpu), ("gpu", &for_gpu)] {
            project.configure(&format!("[upstream.pypi.{key}]\nurl = '{}'", upstream.url("/simple/")));
        }
        project
    };
    for other in [entry(&public, &plain), entry(&for_gpu, &gpu)] {
        let (project, lock) = (start(), uv_lock(&(other + &entry(&for_cpu, &cpu))));
        let rule = "torch = { version = \"==2.5+cpu\", upstream = \"cpu\", dependencies = false }";
        allow(&project, &lock).exits(2).says("two indexes").says(rule).never_says("tampered");
        project.allowlist("default", &format!("[pypi]\n{rule}"));
        allow(&project, &lock).success().says("is left out");
        assert_eq!(pins(&project), "torch 2.5+cpu");
    }

    // Where the listed platforms use only one of them, there is nothing to choose.
    let root = "[[package]]\nname = 'app'\nsource.virtual = '.'\ndependencies = [\
                { name = 'torch', version = '2.5', marker = \"os_name == 'posix'\" },\
                { name = 'torch', version = '2.5+cpu', marker = \"os_name == 'nt'\" }]\n";
    let project = start();
    allow(&project, &uv_lock(&format!("{root}{}{}", entry(&public, &plain), entry(&for_cpu, &cpu)))).success();
    assert_eq!(pins(&project), "torch 2.5");
}

#[test]
fn a_refusal_names_pasted_colour_codes_and_code_fences() {
    let (upstream, _) = driver();
    for text in ["driver==1.0", &uv_lock(""), "{\"_meta\": {}}"] {
        let project = Project::new(&upstream);
        allow(&project, &format!("```\n{text}\n```\n")).exits(2).says("input:1").says("code fence");
        allow(&project, &format!("\n\x1b[32m{text}\x1b[0m\n")).exits(2).says("input:2").says("colour codes");
    }
    let project = Project::new(&upstream);
    project.write("pyproject.toml", "```toml\n[project]\nname = 'a'\n```\n");
    project.door(&["allow", "--project", "."]).exits(2).says("pyproject.toml:1").says("code fence");
}

#[test]
fn a_host_in_a_lock_that_the_door_does_not_answer_for_is_named() {
    let (upstream, [built, _]) = driver();
    let (name, hash, index) = (&built.filename, built.sha256(), "https://index.example/simple");
    let poetry = format!(
        "[[package]]\nname = 'driver'\nversion = '1.0'\nfiles = [{{ file = '{name}', hash = 'sha256:{hash}' }}]\n\
         source = {{ type = 'legacy', url = '{index}' }}\n[metadata]\ncontent-hash = '0'"
    );
    let pylock = format!(
        "lock-version = '1.0'\n[[packages]]\nname = 'driver'\nversion = '1.0'\n\
         wheels = [{{ name = '{name}', url = 'https://files.example/{name}', hashes.sha256 = '{hash}' }}]"
    );
    for (lock, hosts) in [
        (uv_lock(&uv_package(index, &[(&built, true)])), "files.example, index.example"),
        (uv_lock(&uv_package(&upstream.url("/simple"), &[(&built, true)])), "files.example"),
        (poetry, "index.example"),
        (pylock, "files.example"),
    ] {
        allow(&Project::new(&upstream), &lock).success().says(&format!("dial {hosts}, for which")).says("`aliases`");
        allow(&aliased(&upstream), &lock).success().never_says("warning");
    }
}

#[test]
fn two_inputs_that_get_different_versions_of_a_name_are_named() {
    let (upstream, _) = driver();
    upstream.add_distribution(&wheel("user", "2", &["driver>=1.1"]));
    let both = |first: &str, second: &str| {
        let project = Project::new(&upstream);
        project.write("a.txt", first);
        project.write("b.txt", second);
        project.door(&["allow", "--from", "a.txt", "--from", "b.txt"]).success()
    };
    both("driver==1.0", "user").says("a.txt gets driver 1.0 and ../b.txt gets 1.1").says("`-r FILE`");
    both("user", "driver==1.0").says("a.txt gets driver 1.1 and ../b.txt gets 1.0");
    both("driver==1.0", "user<2").never_says("warning");
    both("driver==1.0", "-r a.txt\nuser").never_says("warning");
}
