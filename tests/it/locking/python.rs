//! Which Python releases and files get pinned.

mod installable;

use super::*;
use crate::support::assert_each;

const LINUX: &str = "manylinux_2_17_x86_64";

#[test]
fn a_range_passes_over_yanks_and_prereleases_but_an_exact_rule_does_not() {
    let upstream = Upstream::with_catalogue();
    for (rule, pinned) in [
        ("'*'", "hello 1.1.0"),
        ("'<1.1'", "hello 1.0.0"),
        ("'==1.2.0'", "hello 1.2.0"),
        ("'2.0.0rc1'", "hello 2.0.0rc1"),
        ("['==1.0', '>1']", "hello 1.0.0, hello 1.1.0"),
        ("{ keep = 2 }", "hello 1.0.0, hello 1.1.0"),
        ("{ keep = 'all', version = '>1' }", "hello 1.1.0"),
    ] {
        assert_eq!(pins(&Project::locked(&upstream, &format!("[pypi]\nhello = {rule}"))), pinned, "{rule}");
    }
    let refused = unlocked(&upstream, "[pypi]\nhello = '>1.1'").door(&["lock"]).exits(1);
    refused.says("default.toml:2").says("hello==1.2.0 is yanked").says("hello==2.0.0rc1 is a pre-release");
}

#[test]
fn dependencies_and_extras_come_along_and_say_via_what() {
    let upstream = Upstream::with_catalogue();
    let project = Project::locked(&upstream, "[pypi]\ngreeter = { extras = ['Loud'] }");
    assert_eq!(pins(&project), "greeter 1.0.0, hello 1.1.0, shout 1.0.0");
    assert_eq!(via(&project, "greeter"), ["rule"]);
    assert_eq!(via(&project, "shout"), ["pypi:greeter==1.0.0"]);
    assert_eq!(pins(&Project::locked(&upstream, "[pypi]\ngreeter = '*'")), "greeter 1.0.0, hello 1.1.0");
    assert_eq!(pins(&Project::locked(&upstream, "[pypi]\ngreeter = { dependencies = false }")), "greeter 1.0.0");
    project.door(&["allow", "pypi:greeter[laud]"]).success().says("has no extra `laud`. Its extras are [loud]");
}

#[test]
fn circles_and_extras_that_name_other_extras_end() {
    let a = Release::new("a", "1").requires("b").extra("all", &["a[one]"]).extra("one", &["c"]);
    let upstream = with_files(&[a.wheel(), wheel("b", "1", &["a", "b>=1"]), wheel("c", "1", &["a[all]"])]);
    assert_eq!(pins(&Project::locked(&upstream, "[pypi]\na = { extras = ['all'] }")), "a 1, b 1, c 1");
}

/// The shape of boto3 with aiobotocore: the newest of each cannot go together.
#[test]
fn the_solver_backtracks_without_falling_to_an_ancient_release() {
    let upstream = with_files(&[wheel("aio", "0.1", &["core"])]);
    for n in 1..=30 {
        upstream.add_distribution(&wheel("core", &n.to_string(), &[]));
        upstream.add_distribution(&wheel("boto", &n.to_string(), &[&format!("core>={n}")]));
    }
    (1..=12).for_each(|n| upstream.add_distribution(&wheel("aio", &n.to_string(), &[&format!("core=={n}")])));
    assert_eq!(pins(&Project::locked(&upstream, "[pypi]\nboto = '*'\naio = '*'")), "aio 12, boto 12, core 12");
}

#[test]
fn a_conflict_is_explained_and_each_is_a_way_out() {
    let upstream = with_files(&[
        wheel("a", "1", &["c<2"]),
        wheel("b", "1", &["c>=2"]),
        wheel("c", "1", &[]),
        wheel("c", "2", &[]),
    ]);
    let rules = "[pypi]\na = '*'\nb = '*'";
    let conflict = unlocked(&upstream, rules).door(&["lock"]).exits(1);
    conflict
        .says("a 1 depends on c <2")
        .says("b 1 depends on c >=2")
        .says("Python 3.14 on linux/amd64")
        .says("resolve = \"each\"");
    assert_eq!(pins(&Project::locked(&upstream, &format!("resolve = 'each'\n{rules}"))), "a 1, b 1, c 1, c 2");
}

#[test]
fn a_missing_dependency_is_named() {
    let upstream = with_files(&[wheel("a", "1", &["gone"])]);
    unlocked(&upstream, "[pypi]\na = '*'")
        .door(&["lock"])
        .exits(1)
        .says("a 1 depends on gone")
        .says("has no pypi:gone");
}

#[test]
fn each_python_and_platform_is_solved_and_the_union_pinned() {
    let requires =
        ["lib", "old; python_version < '3.11'", "win; sys_platform == 'win32'", "kernel; platform_release > '6'"];
    let upstream = with_files(&[
        wheel("app", "1", &requires),
        wheel("lib", "1", &[]),
        Release::new("lib", "2").requires_python(">=3.12").wheel(),
    ]);
    ["old", "win", "kernel"].iter().for_each(|name| upstream.add_distribution(&wheel(name, "1", &[])));
    for (settings, pinned) in [
        ("", "app 1, kernel 1, lib 1, lib 2, old 1"),
        ("python = '3.12'", "app 1, kernel 1, lib 2"),
        ("python = '3.11'\nplatforms = ['windows/amd64']", "app 1, kernel 1, lib 1, win 1"),
        ("python = '3.12'\nplatforms = 'all'", "app 1, kernel 1, lib 2, win 1"),
    ] {
        assert_eq!(pins(&Project::locked(&upstream, &format!("{settings}\n[pypi]\napp = '*'"))), pinned, "{settings}");
    }
}

#[test]
fn undecided_markers_that_contradict_each_other_are_both_kept() {
    let app = wheel("app", "1", &["lib<2; python_full_version < '3.11.4'", "lib>=2; python_full_version >= '3.11.4'"]);
    let upstream = with_files(&[app, wheel("lib", "1", &[]), wheel("lib", "2", &[])]);
    assert_eq!(pins(&Project::locked(&upstream, "python = '3.11'\n[pypi]\napp = '*'")), "app 1, lib 1, lib 2");
}

#[test]
fn only_the_files_that_fit_are_pinned() {
    let release = Release::new("fast", "1");
    let tags = [
        format!("cp311-cp311-{LINUX}"),
        format!("cp312-cp312-{LINUX}"),
        "cp312-cp312-musllinux_1_2_aarch64".into(),
        "cp312-cp312-win_amd64".into(),
    ];
    let all: Vec<_> = tags.iter().map(|tag| release.wheel_for(tag)).chain([release.sdist()]).collect();
    let upstream = with_files(&all);
    for (settings, expected) in [
        ("python = '3.12'", &[1][..]),
        ("python = '>=3.11,<3.14'", &[0, 1, 4]),
        ("python = '>=3.11,<3.14'\nsdists = 'never'", &[0, 1]),
        ("python = '3.12'\nsdists = 'always'", &[1, 4]),
        ("python = '3.12'\nplatforms = ['linux/arm64/musl', 'windows/amd64']", &[2, 3]),
        ("python = '3.12'\nplatforms = ['linux/arm64']", &[4]),
        ("python = '3.12'\nplatforms = 'all'", &[1, 2, 3, 4]),
    ] {
        let project = Project::locked(&upstream, &format!("{settings}\n[pypi]\nfast = '*'"));
        assert_eq!(files(&project), Vec::from_iter(expected.iter().map(|at| all[*at].filename.clone())), "{settings}");
    }
    let only_sdist = unlocked(&upstream, "python = '3.13'\nsdists = 'never'\n[pypi]\nfast = '*'");
    only_sdist.door(&["lock"]).exits(1).says("has only an sdist for Python 3.13");
}

#[test]
fn a_rule_for_some_pythons_only_is_a_warning() {
    let upstream = with_files(&[Release::new("new", "1").requires_python(">=3.14").wheel()]);
    unlocked(&upstream, "[pypi]\nnew = '*'")
        .door(&["lock"])
        .success()
        .says("has no file for Python 3.13 on linux/amd64 and 3 more");
}

#[test]
fn a_dependency_takes_a_prerelease_or_a_yank_only_where_it_must() {
    let app = wheel("app", "1", &["stable", "beta", "named>=2b1", "pulled==1"]);
    let upstream = with_files(&[app, wheel("pulled", "1", &[]).yanked()]);
    for (name, version) in [("stable", "1"), ("stable", "2b1"), ("beta", "1b1"), ("named", "1"), ("named", "2b2")] {
        upstream.add_distribution(&wheel(name, version, &[]));
    }
    assert_eq!(
        pins(&Project::locked(&upstream, "[pypi]\napp = '*'")),
        "app 1, beta 1b1, named 2b2, pulled 1, stable 1"
    );
}

#[test]
fn the_solver_steers_around_denials_and_never_asks_for_a_denied_name() {
    let upstream = with_files(&[
        wheel("a", "1", &["b"]),
        wheel("a", "2", &["secret"]),
        wheel("b", "1", &[]),
        wheel("b", "2", &[]),
        wheel("secret", "1", &[]),
    ]);
    let project = unlocked(&upstream, "deny = ['pypi:b==2']\ntripwires = ['pypi:sec*']\n[pypi]\na = '*'\nsecret = '*'");
    project.door(&["lock"]).success().says("default.toml:5: pypi:secret is denied");
    assert_eq!(pins(&project), "a 1, b 1");
    assert_each(upstream.requests(), |request| !request.mentions("secret"));
    project.door(&["allow", "pypi:b==2"]).exits(1).says("is denied by \"pypi:b==2\"");
    unlocked(&upstream, "deny = ['pypi:secret']\n[pypi]\na = '==2'")
        .door(&["lock"])
        .exits(1)
        .says("pypi:secret is denied");
}

#[test]
fn dates_bind_rules_and_dependencies() {
    let yesterday = (jiff::Timestamp::now() - jiff::SignedDuration::from_hours(24)).to_string();
    let upstream = Upstream::with_catalogue();
    upstream.add_distribution(&wheel("hello", "1.5", &[]).uploaded(&yesterday));
    for (allowlist, hello) in [
        ("[pypi]\ngreeter = '*'", "1.5"),
        ("min_age = '7d'\n[pypi]\ngreeter = '*'", "1.1.0"),
        ("min_age = '7d'\n[pypi]\ngreeter = '*'\nhello = { min_age = '0d' }", "1.5"),
        ("as_of = 2024-05-01\n[pypi]\ngreeter = '*'", "1.0.0"),
    ] {
        assert_eq!(
            pins(&Project::locked(&upstream, allowlist)),
            format!("greeter 1.0.0, hello {hello}"),
            "{allowlist}"
        );
    }
    unlocked(&upstream, "min_age = '7d'\n[pypi]\nhello = '==1.5'")
        .door(&["lock"])
        .exits(1)
        .says("younger than `min_age`");
}

#[test]
fn an_unknown_date_never_counts_as_old() {
    let upstream = Upstream::with_catalogue();
    upstream.behave(|behaviour| behaviour.html_only = true);
    let project = unlocked(&upstream, "min_age = '1d'\n[pypi]\nhello = '*'");
    project.door(&["lock"]).exits(1).says("no upload time").says("min_age = \"0d\"");
    project.allowlist("default", "min_age = '1d'\n[pypi]\nhello = { min_age = '0d' }");
    project.door(&["lock"]).success();
    assert_eq!(pins(&project), "hello 1.1.0");
}

#[test]
fn a_name_comes_from_one_upstream() {
    let public = with_files(&[wheel("inner", "9", &[]), wheel("helper", "9", &[]), wheel("app", "1", &["inner"])]);
    let private = with_files(&[wheel("inner", "1", &["helper"])]);
    let project = unlocked(&public, "[pypi]\napp = '*'\ninner = { upstream = 'private' }");
    project.configure(&format!("[upstream.pypi.private]\nurl = '{}'", private.url("/simple/")));
    project.door(&["lock"]).success().says("its dependency helper is from `default`");
    assert_eq!(pins(&project), "app 1, helper 9, inner 1");
    assert_each(public.requests(), |request| !request.mentions("inner"));
}

#[test]
fn every_way_of_reading_metadata_gives_one_lock() {
    let upstream = Upstream::with_catalogue();
    let lock = || Project::locked(&upstream, "[pypi]\ngreeter = { extras = ['loud'] }").read(LOCK);
    let offered = lock();
    upstream.behave(|behaviour| behaviour.no_metadata = true);
    assert_eq!(lock(), offered);
    upstream.behave(|behaviour| behaviour.no_ranges = true);
    assert_eq!(lock(), offered);
    assert!(!offered.contains("127.0.0.1"));
}

#[test]
fn the_wheels_own_metadata_has_the_last_word() {
    let told = wheel("app", "1", &["planted"]).metadata;
    let app = Distribution { metadata: told, ..wheel("app", "1", &["real"]) };
    let [older, newer] = [("311", "one"), ("312", "two")].map(|(python, needs)| {
        Release::new("real", "1").requires(needs).wheel_for(&format!("cp{python}-cp{python}-{LINUX}"))
    });
    let upstream =
        with_files(&[app, older, newer, wheel("planted", "1", &[]), wheel("one", "1", &[]), wheel("two", "1", &[])]);
    let project = Project::locked(&upstream, "python = '>=3.11,<3.13'\n[pypi]\napp = '*'");
    assert_eq!(pins(&project), "app 1, one 1, real 1, two 1");
}

#[test]
fn a_package_cannot_make_the_door_expand_a_variable() {
    let upstream = Upstream::start();
    let url = format!("b @ {}/${{SOME_SECRET}}/b.whl", upstream.url(""));
    let requirements = [
        &url,
        "b @ ${SOME_SECRET}",
        "b @ file:///${SOME_SECRET}",
        "${SOME_SECRET}",
        "b==${SOME_SECRET}",
        "b; os_name == '${SOME_SECRET}'",
        "b[${SOME_SECRET}]",
    ];
    for (number, requirement) in requirements.iter().enumerate() {
        let pyproject = format!("[build-system]\nrequires = [{requirement:?}]");
        upstream.add_distribution(&wheel(&format!("w{number}"), "1", &[requirement]));
        upstream.add_distribution(
            &Release::new(&format!("s{number}"), "1").requires(requirement).file("pyproject.toml", pyproject).sdist(),
        );
        for name in [format!("w{number}"), format!("s{number}")] {
            let mut project = unlocked(&upstream, &format!("scripts = 'allow'\n[pypi]\n{name} = '*'"));
            project.set_env("SOME_SECRET", "hunter2");
            let output = project.door(&["lock"]).never_says("hunter2");
            assert!(matches!(output.code, Some(0 | 1)) && output.text().contains(&name), "{}", output.text());
            let holds = |path: &_| String::from_utf8_lossy(&std::fs::read(path).unwrap()).contains("hunter2");
            assert!(!project.files(".").iter().any(holds), "{requirement}");
        }
    }
    assert_each(upstream.requests(), |request| !request.mentions("hunter2"));
}

#[test]
fn a_release_with_unreadable_metadata_is_passed_over_and_its_text_stays_text() {
    let upstream = with_files(&[wheel("a", "1", &[]), wheel("a", "2", &["b \u{1b}[2J>=>1"])]);
    assert_eq!(pins(&Project::locked(&upstream, "[pypi]\na = '*'")), "a 1");
    unlocked(&upstream, "[pypi]\na = '==2'")
        .door(&["lock"])
        .exits(1)
        .says("metadata cannot be read")
        .never_says("\u{1b}");
}

#[test]
fn the_nearest_miss_of_any_python_is_the_one_explained() {
    let upstream = with_files(&[Release::new("fast", "1").wheel_for(&format!("cp311-cp311-{LINUX}")).yanked()]);
    unlocked(&upstream, "[pypi]\nfast = '*'").door(&["lock"]).exits(1).says("pypi:fast==1 is yanked");
}

#[test]
fn the_largest_version_numbers_cause_no_crash() {
    let upstream = with_files(&[wheel("b", "1", &[])]);
    for (number, bound) in [
        "==18446744073709551615.*",
        "~=18446744073709551615.0",
        ">1.dev18446744073709551615",
        "; python_version > '3.18446744073709551615'",
    ]
    .iter()
    .enumerate()
    {
        upstream.add_distribution(&wheel(&format!("a{number}"), "1", &[&format!("b{bound}")]));
        let output = unlocked(&upstream, &format!("[pypi]\na{number} = '*'")).door(&["lock"]).never_says("panicked");
        assert!(matches!(output.code, Some(0 | 1)), "{}", output.text());
    }
}
